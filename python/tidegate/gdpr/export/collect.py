"""Searching every topic that can hold the person's records, into an archive."""

from collections import Counter
from collections.abc import Collection
from datetime import UTC, datetime
from pathlib import Path

import orjson

from tidegate.audit import AuditLog
from tidegate.errors import TidegateError
from tidegate.gdpr.export.archive import Archive
from tidegate.gdpr.export.model import Export, TopicCopy
from tidegate.gdpr.export.unlocking import Unlocker
from tidegate.gdpr.hash_keys import checked_scope
from tidegate.gdpr.lineage import Lineage
from tidegate.gdpr.lineage.model import DOUBTS
from tidegate.gdpr.scope import labels
from tidegate.gdpr.search import Progress, Search, counted, moment
from tidegate.gdpr.subject import Subject, new_request_id
from tidegate.kafka import Cluster
from tidegate.registry import SchemaSource
from tidegate.vault import MasterKey


def export(
    subject: Subject,
    lineage: Lineage,
    cluster: Cluster,
    target: Path,
    *,
    actor: str,
    schemas: SchemaSource | None = None,
    master: MasterKey | None = None,
    own: Collection[str] = (),
    audit: AuditLog | None = None,
    progress: Progress | None = None,
    reference: str = "",
    verbatim: bool = False,
) -> Export:
    """Writes a zip that only its owner can read. Without `master`, encrypted fields stay encrypted.

    Identifiers with other tags are withheld, except those of the tags in `own`.
    """
    reference = subject.checked_reference(reference, verbatim=verbatim)
    scope = checked_scope(subject, lineage, cluster, own)
    search = Search(cluster, scope, schemas, committed=True, progress=progress)
    unlocker = Unlocker(scope, cluster, master)
    try:
        with Archive(target) as archive:
            topics = [_copy_topic(name, search, unlocker, archive) for name in scope.topics]
            gaps = [f"{topic.name}: {problem}" for topic in topics for problem in topic.problems]
            unresolved = (each for each in scope.lineage.unresolved if each.reason not in DOUBTS.values())
            gaps += [f"{each.node} could not be followed: {each.reason}" for each in unresolved]
            result = Export(new_request_id(), datetime.now(UTC), subject.tag, topics, scope.stores, gaps, reference)
            archive.pack(subject, result)
            summary = {"tag": subject.tag, "subject": master and subject.digest(master), "records": result.records}
            summary["reference"] = reference
            # First, so that no copy exists that the log does not know of.
            (audit or AuditLog(cluster, master)).append(actor, "gdpr.export", f"Export/{result.id}", after=summary)
            archive.publish()
    except OSError as error:
        raise TidegateError(f"cannot write {target}: {error.strerror}") from None
    return result


def _copy_topic(name: str, search: Search, unlocker: Unlocker, archive: Archive) -> TopicCopy:
    topic, locked = TopicCopy(name), Counter[str]()
    for finding in search.topic(name, copies=True):
        position = {"topic": name, "partition": finding["partition"], "offset": finding["offset"]}
        if finding["kind"] == "uncertain":
            topic.uncertain += 1
            archive.uncertain.write(orjson.dumps(position, option=orjson.OPT_APPEND_NEWLINE))
            continue
        topic.records += 1
        topic.withheld.update(finding["copy"]["withheld"])
        head = orjson.dumps(position | {"timestamp": moment(finding["timestamp"])})
        archive.records.write(b"%s,%s\n" % (head[:-1], unlocker.unlock(finding["copy"], topic, locked)[1:]))
    listed = {each.label for each in search.scope.topics[name].fields if each.person and not each.write}
    topic.unmet = sorted(listed - search.met[name]) if topic.records else []
    gaps, remote = search.gaps[name], search.scope.topics[name].remote
    topic.searched, topic.elsewhere = bool(topic.records or topic.uncertain or not gaps.failure), bool(remote)
    topic.failed = remote.failed if remote and gaps.unseen else bool(gaps.failure) and not gaps.missing
    topic.problems += [*gaps, *gaps.doubts.values()]
    topic.problems += (f"{counted(count, 'field')} left encrypted: {why}" for why, count in locked.items())
    if fields := search.scope.unsearchable(search.scope.topics[name]):
        topic.problems.append(f"no identifier says whose these are: {labels(fields)}")
    return topic
