"""An agent in a box: its program, copies of its login and settings, and the way to its vendor."""

import os
import re
from fnmatch import fnmatchcase
from pathlib import Path

from nightcrew._host.home import write_file
from nightcrew_agents._execution.box.bubblewrap import readable, writable
from nightcrew_agents._execution.folders import stays_inside
from nightcrew_agents._runtimes.acp.profile import Profile, persons_paths, unsafe_files_in
from nightcrew_agents._runtimes.unattended.box_needs import BoxNeeds, private_settings_folder
from nightcrew_agents._runtimes.unattended.lent_login import LentLogin
from nightcrew_agents._runtimes.unattended.runner import RunSpec

# As in `OPENAI_BASE_URL=https://...` or `"baseURL": "https://..."`.
_BASE_URL = re.compile(r"""base_?url["']?\s*[:=]\s*["']?(https?://\w[\w.-]*(?::\d+)?)""", re.IGNORECASE)


def box_needs(spec: RunSpec, profile: Profile, argv: list[str]) -> BoxNeeds:
    stand_ins: dict[Path, Path] = {}  # by the folder under HOME whose place each takes

    def stand_in(folder: Path) -> Path:
        if folder not in stand_ins:
            stand_ins[folder] = private_settings_folder(spec) / str(len(stand_ins))
            stand_ins[folder].mkdir(mode=0o700)
        return stand_ins[folder]

    def copy_of(file: str) -> Path:
        in_the_box = Path(file).expanduser()
        return stand_in(in_the_box.parent) / in_the_box.name

    variables = {
        name: value
        for name, value in os.environ.items()
        if any(fnmatchcase(name, pattern) for pattern in profile.variables)
    }
    settings = [f"{name}={value}" for name, value in (variables | profile.env).items()]
    for file, original in zip(profile.settings_files, persons_paths(profile.settings_files), strict=True):
        if original.is_file() and os.access(original, os.R_OK):
            content = original.read_bytes()
            write_file(copy_of(file), content)
            settings.append(content.decode(errors="replace"))
    originals = persons_paths(profile.login_files)
    logins = [LentLogin(original, copy_of(file)) for file, original in zip(profile.login_files, originals, strict=True)]
    for folder in profile.read_only_folders:  # By its mode, since an agent may not expect a read-only file system.
        stand_in(Path(folder).expanduser()).chmod(0o500)
    mounts = [writable(folder, at=place) for place, folder in stand_ins.items()]
    if spec.read_only:  # An agent need not ask before it writes.
        mounts.append(readable(spec.worktree))
    for unsafe in unsafe_files_in(spec.worktree, profile):
        if stays_inside(spec.worktree, unsafe):
            blank = private_settings_folder(spec) / f"blank{unsafe.suffix}"
            blank.write_text("{}" if unsafe.suffix.startswith(".json") else "")
            mounts.append(readable(blank, at=unsafe.resolve()))
    return BoxNeeds(
        programs=[Path(word) for word in argv if word.startswith("/") and os.path.isfile(word)],  # noqa: PTH113
        mounts=mounts,
        variables=variables,
        logins=logins,
        urls=_BASE_URL.findall("\n".join(settings)),
        hosts=profile.hosts,
    )
