"""The entries with which a repair stands in for lost ones."""

from nightcrew._core.engine.ledger import Ledger
from nightcrew._core.state.team import State
from nightcrew._core.team import TEAM
from nightcrew._hub.backups import closing
from nightcrew._protocol.events import decode_entry
from nightcrew._protocol.stopped import Reach
from nightcrew._store.index import Index


def test_a_log_that_is_lost_whole_gives_out_none_of_its_ids_again(tmp_path):
    ledger, reach = Ledger(TEAM, State("shop", "uid")), Reach(seq=40, tasks=250, lessons=7)
    added = (
        closing.fill_through(ledger, reach.seq) + closing.use_up_ids(ledger, reach) + closing.end_sessions(ledger, 0)
    )
    entries = [(stored.seq, decode_entry(stored.data, stored.seq)) for stored in added]
    replayed = Ledger(TEAM, State("shop", "uid"))
    for seq, entry in entries:
        replayed.fold(seq, entry)
    state = replayed.state
    assert replayed.seq > 40
    assert (state.board.next_id, state.board.count("cancelled")) == ("T251", 250)
    assert (state.last_lesson, state.lessons) == (7, {})
    index = Index(tmp_path / "index.sqlite")
    index.add(entries)
    assert index.progress()[0] == replayed.seq
    index.close()
