"""The real CLIs, set up by `install` and `init` alone."""

import signal
from collections import deque
from html import unescape

import pytest

from nightcrew_agents._hooks.launcher import write_launcher
from nightcrew_agents._runtimes import WAKE_LINE
from nightcrew_agents._runtimes.hook_line import launcher_path
from tests.rigs.sessions import write_patient_launcher
from tests.rigs.vendors.rig import Pause, Raw, Say, Shell, Tool, Write, claude_call
from tests.rigs.vendors.terminal import Terminal, needs_tmux
from tests.support import until

pytestmark = pytest.mark.slow


def test_a_session_joins_gets_its_mail_keeps_off_a_leased_file_and_is_seen_to_die(installed_clis, vendor):
    repo, pat, name = installed_clis.repo, installed_clis.pat, f"{vendor}-box"
    pat.add_task("Mend the cart")
    pat.lease("held.txt", reason="pat is rewriting it")
    joined, stopping, finished = Pause(), Pause(), Pause()
    steps = [joined, Tool("task_claim"), Shell("nightcrew task note T1 from-the-shell")]
    steps += [Write(repo / "held.txt", "lost"), Write(repo / "free.txt", "kept"), stopping, Say("Done.")]
    steps += [Shell("true"), Say("Done again."), finished]
    # Codex's sandbox lets no shell command open a socket.
    rig = installed_clis.install(vendor, *steps, **({"sandbox": "danger-full-access"} if vendor == "codex" else {}))
    rig.start(repo)

    rig.wait_until(joined.reached.is_set)
    first = rig.stub.requests[0]
    assert first.saw(f"You are {name} in team shop") and first.saw('T1 "Mend the cart" ready')
    pat.send(name, "word in mid-turn")
    joined.release()

    rig.wait_until(stopping.reached.is_set)
    assert "> word in mid-turn" in unescape(rig.stub.requests[1].text)  # Gemini escapes a hook's text.
    assert rig.stub.saw("held.txt is leased by pat") and not (repo / "held.txt").exists()
    assert (repo / "free.txt").exists() and pat.leases() == {"held.txt": "pat", "free.txt": name}
    assert (pat.task().holder, [(note.by, note.text) for note in pat.task().notes]) == (
        name,
        [(name, "from-the-shell")],
    )
    pat.send(name, "word before stopping")
    stopping.release()

    rig.wait_until(finished.reached.is_set)
    last = unescape(rig.stub.requests[-1].text)
    assert last.count("> word before stopping") == last.count(f"You are {name} in team") == 1
    assert "you still hold T1" in last
    rig.kill()
    pat.sees(name, lifecycle="dead")
    assert (pat.task().status, pat.leases(), list(pat.agents())) == ("pending", {"held.txt": "pat"}, [name])


@needs_tmux
@pytest.mark.parametrize(("vendor", "ready"), [("claude", "❯"), ("codex", "for shortcuts"), ("gemini", "Type your")])
def test_the_person_and_the_model_learn_of_an_unguarded_edit(installed_clis, machine, vendor, ready):
    repo = installed_clis.repo
    installed_clis.pat.lease("held.txt")
    joined, edited = Pause(), Pause()
    steps = [joined, Write(repo / "held.txt", "mine"), edited, Write(repo / "free.txt", "mine"), Say("last-answer")]
    rig = installed_clis.install(vendor, *steps, **({"sandbox": "danger-full-access"} if vendor == "codex" else {}))
    may_edit = {"claude": ["--permission-mode", "acceptEdits"], "gemini": ["--approval-mode", "auto_edit"]}
    terminal = Terminal(rig, repo, *may_edit.get(vendor, []))
    terminal.shows(ready)
    terminal.submit("first-prompt")
    joined.wait()
    write_launcher(machine.home)
    machine.signal("adapter", signal.SIGSTOP)
    try:
        joined.release()
        edited.wait()
        terminal.shows("edits are unguarded")
    finally:
        machine.signal("adapter", signal.SIGCONT)
    assert rig.stub.saw("your edits are unguarded") and (repo / "held.txt").exists()
    write_patient_launcher(machine.home, launcher_path(machine.home))
    edited.release()
    terminal.shows("last-answer")
    assert rig.stub.saw("went unchecked to held.txt (leased by pat)")


@needs_tmux
@pytest.mark.parametrize(("vendor", "ready", "leave"), [("claude", "❯", "/exit"), ("codex", "for shortcuts", "/quit")])
def test_an_idle_session_wakes_and_its_half_typed_prompt_is_left_alone(installed_clis, vendor, ready, leave):
    pat, name = installed_clis.pat, f"{vendor}-box"
    rig = installed_clis.install(vendor, Say("first-answer"), Say("woken-answer"))
    terminal = Terminal(rig, installed_clis.repo)
    terminal.shows(ready)
    terminal.submit("first-prompt")
    terminal.shows("first-answer")
    pat.sees(name, activity="idle")
    terminal.type("half-typed")

    assert pat.send(name, "a teammate's words") == "waking"
    terminal.shows("woken-answer")
    woken = rig.stub.requests[1]
    assert woken.saw(WAKE_LINE) and woken.saw("> a teammate's words") and not woken.saw("half-typed")
    pat.sees(name, activity="idle", unread=0)
    assert "half-typed" in terminal.screen

    terminal.press("C-u")
    terminal.submit(leave)
    pat.sees(name, lifecycle="left")


@needs_tmux
def test_geminis_background_waiter_wakes_it(installed_clis):
    waiter = {"name": "run_shell_command", "args": {"command": "nightcrew agent wait", "is_background": True}}
    rig = installed_clis.install(
        "gemini", Raw({"functionCall": waiter}), Say("first-answer"), Say("woken-answer"), flags=["--gemini-waiter"]
    )
    terminal = Terminal(rig, installed_clis.repo, "--policy", rig.root / "shell.toml")
    terminal.shows("Type your message")
    terminal.submit("first-prompt")
    terminal.shows("first-answer")
    assert rig.stub.saw("run `nightcrew agent wait`")
    installed_clis.pat.sees("gemini-box", activity="idle")
    installed_clis.pat.send("gemini-box", "a teammate's words")
    terminal.shows("woken-answer")
    assert rig.stub.saw(WAKE_LINE) and rig.stub.saw("&gt; a teammate's words")


@needs_tmux
@pytest.mark.parametrize("mode", ["in-process", "tmux"])
def test_of_two_native_teammates_editing_one_file_the_second_is_refused(installed_clis, mode):
    pat, file = installed_clis.pat, installed_clis.repo / "cart.py"
    pat.add_task()
    alice_wrote, bob_starts, bob_tried = Pause(), Pause(), Pause()
    hire = [
        claude_call("Agent", name=name, prompt=f"PART-{name}", description=name, subagent_type="general-purpose")
        for name in ("alice", "bob")
    ]
    parts = {
        "alice": deque([Tool("task_claim"), Write(file, "by alice"), alice_wrote]),
        "bob": deque([bob_starts, Write(file, "by bob"), Shell("nightcrew lease take bob.py"), bob_tried]),
        "lead": deque(hire),
    }
    told = {}

    def play(request):
        who = next((name for name in parts if request.saw(f"PART-{name}")), "lead")
        told[who] = request.text
        if not request.saw("mcp__nightcrew__task_claim"):  # An interactive session does not wait for its servers.
            return Shell("sleep 0.3")
        return parts[who].popleft() if parts[who] else Say("Resting.")

    rig = installed_clis.install("claude", *[play] * 300, env={"CLAUDE_CODE_EXPERIMENTAL_AGENT_TEAMS": 1})
    options = ("--teammate-mode", mode, "--permission-mode", "acceptEdits")
    rig.allow_shell()
    terminal = Terminal(rig, installed_clis.repo, *options)
    terminal.shows("❯")
    until(rig.mcp_is_connected, 60)
    terminal.submit("PART-lead")
    alice_wrote.wait()
    bob_starts.release()
    bob_tried.wait()
    assert "You are bob in team" in told["bob"] and "cart.py is leased by alice until T1 ends" in told["bob"]
    assert file.read_text() == "by alice"
    assert pat.leases() == {"cart.py": "alice", "bob.py": "bob"}
    assert set(pat.agents()) == {"alice", "bob", "claude-box"}

    pat.send("alice", "word before stopping")
    alice_wrote.release()
    bob_tried.release()
    until(lambda: "> word before stopping" in told["alice"] and "you still hold T1" in told["alice"])
    pat.sees("alice", activity="idle")
    pat.sees("bob", activity="idle")

    pat.send("bob", "word between turns")
    parts["lead"] += [claude_call("SendMessage", to="bob", summary="Go on", message="Go on.")]
    parts["lead"] += [claude_call("TaskStop", task_id="alice")]
    terminal.submit("next-prompt")
    until(lambda: "> word between turns" in told["bob"])
    until(lambda: pat.agents()["alice"].lifecycle != "active", what=terminal)
    assert pat.task().status == "pending"
