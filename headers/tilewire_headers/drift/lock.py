"""Checking a header against its lock, under the configurations and targets that the lock has."""

from tilewire.files import PathLike
from tilewire.report import Status
from tilewire_headers.config import DEFAULT, Config, for_targets
from tilewire_headers.drift.changes import verdict_of
from tilewire_headers.drift.compare import compare_versions
from tilewire_headers.drift.lock_file import read_lock
from tilewire_headers.drift.older_locks import read_as_locked
from tilewire_headers.drift.version import Version
from tilewire_headers.findings import Section
from tilewire_headers.layout_findings import disagreements
from tilewire_headers.toolchain.compiler import Options
from tilewire_headers.toolchain.targets import HOST


def is_configured(config: Config) -> bool:
    """Whether the user has said which macros to define. If not, a lock's own are used."""
    return any(
        options.defines or name != (DEFAULT if options.target == HOST else options.target)
        for name, options in config.configurations.items()
    )


def locked_configurations(lock: Version, config: Config) -> dict[str, Options]:
    """The configurations for checking against a lock: the user's, and the lock's own."""
    first = next(iter(config.configurations.values()))
    locked = {
        name: first._replace(
            defines=s.defines, target=s.target, language=first.language or s.language
        )
        for name, s in lock.snapshots.items()
    }
    if is_configured(config):
        return locked | dict(config.configurations)
    return locked | _retargeted(locked, [t for t in config.targets if t not in _targets(locked)])


def configurations_to_lock(lock: Version, config: Config) -> dict[str, Options]:
    """The configurations for a renewed lock: its own `-D`s or targets, unless others are given."""
    locked = locked_configurations(lock, config)
    if not is_configured(config):
        return {n: o for n, o in locked.items() if not config.targets or o.target in config.targets}
    if config.targets:
        return dict(config.configurations)
    return _retargeted(dict(config.configurations), _targets(locked))


def check_lock(header: PathLike, lock_path: PathLike, config: Config) -> Section:
    """Compare a header with its lock. Every change fails, since the lock then needs a review."""
    lock = read_lock(lock_path)
    current = read_as_locked(lock, header, locked_configurations(lock, config))
    section = compare_versions(
        lock, current, timeout_seconds=config.timeout_seconds, is_accepted=config.accepts
    )
    findings = tuple(
        finding._replace(status=Status.FAILS) if verdict_of(finding) else finding
        for finding in section.findings
    )
    summary = section.summary
    if any(finding.status is Status.FAILS for finding in findings):
        summary += "; if that is meant, lock it again"
    # Padding was reported when the lock was written, and new padding is a change to a layout.
    findings += tuple(disagreements(current.headers()))
    return section._replace(subject=f"{current.name}: lock", summary=summary, findings=findings)


def _targets(configurations: dict[str, Options]) -> list[str]:
    return list(dict.fromkeys(options.target for options in configurations.values()))


def _retargeted(configurations: dict[str, Options], targets: list[str]) -> dict[str, Options]:
    """The same sets of `-D`s for these targets."""
    plain = {
        DEFAULT if name == o.target else name.removesuffix(f", {o.target}"): o._replace(target=HOST)
        for name, o in configurations.items()
    }
    return for_targets(plain, targets) if targets else {}
