"""The schemas, one script a version. A released script never changes: append another."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from tiller.base.files import write_atomically
from tiller.base.paths import worktrees_folder

if TYPE_CHECKING:
    from sqlite_utils import Database

# Up to 0.2.0 only the first words of a receipt's reason said who chose a team role's fallback.
_OLD_FALLBACK_BY = """CASE
    WHEN reason GLOB 'Without the selector, the chat model *' THEN 'chat'
    WHEN reason GLOB 'Without the selector, keyword matching *' THEN 'keywords' END"""

RECEIPTS = [
    """
    CREATE TABLE chain (
        seq INTEGER PRIMARY KEY, kind TEXT NOT NULL, subject TEXT, hash TEXT NOT NULL
    );
    CREATE TABLE receipts (
        seq INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, time TEXT NOT NULL,
        task TEXT, turn INTEGER, project TEXT,
        family TEXT NOT NULL, mode TEXT NOT NULL, stage TEXT NOT NULL,
        backend TEXT, model TEXT, policy TEXT NOT NULL,
        candidates TEXT NOT NULL, excluded TEXT NOT NULL,
        choice TEXT, probabilities TEXT NOT NULL, confidence REAL, checks TEXT NOT NULL,
        status TEXT NOT NULL, reason TEXT NOT NULL,
        fallback TEXT, applied TEXT, source TEXT NOT NULL, worker TEXT, tools TEXT,
        latency_ms REAL, cached INTEGER NOT NULL, cost REAL,
        request_id TEXT, input_tokens INTEGER, output_tokens INTEGER
    );
    CREATE INDEX receipts_by_task ON receipts (task);
    CREATE INDEX receipts_of_routes ON receipts (seq) WHERE family = 'route';
    CREATE TABLE outcomes (
        seq INTEGER PRIMARY KEY, receipt TEXT NOT NULL, time TEXT NOT NULL,
        outcome TEXT NOT NULL, verdict TEXT,
        worker TEXT, worker_cost REAL, worker_seconds REAL, rejection TEXT, observed TEXT
    );
    CREATE INDEX outcomes_by_receipt ON outcomes (receipt);
    CREATE TABLE policy_history (
        seq INTEGER PRIMARY KEY, time TEXT NOT NULL, act TEXT NOT NULL, actor TEXT NOT NULL,
        version TEXT NOT NULL, proposal TEXT, note TEXT NOT NULL,
        changes TEXT NOT NULL, policy TEXT NOT NULL
    );
    CREATE VIEW decisions AS
    SELECT r.seq, r.id, r.time, task, turn, project, family, mode, stage, backend, model, policy,
        candidates, excluded, choice, probabilities, confidence, checks,
        iif(rejection IS NULL, status, 'rejected') AS status,
        coalesce(rejection, reason) AS reason,
        fallback,
        iif(rejection IS NULL, applied, fallback) AS applied,
        iif(rejection IS NULL, source, 'fallback') AS source,
        coalesce(o.worker, r.worker) AS worker,
        tools, outcome, latency_ms, cached, cost, request_id, input_tokens, output_tokens,
        verdict, worker_cost, worker_seconds, observed
    FROM receipts AS r
    LEFT JOIN outcomes AS o ON o.seq = (SELECT max(seq) FROM outcomes WHERE receipt = r.id);
    CREATE TABLE approvals (
        seq INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, time TEXT NOT NULL,
        task TEXT NOT NULL, turn INTEGER NOT NULL, project TEXT NOT NULL,
        mode TEXT NOT NULL, access TEXT NOT NULL,
        kind TEXT NOT NULL, reason TEXT NOT NULL, rules TEXT NOT NULL,
        approver TEXT, answer TEXT NOT NULL, wait_seconds REAL
    );
    CREATE INDEX approvals_by_task ON approvals (task);
    CREATE TABLE turns (
        seq INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, time TEXT NOT NULL,
        task TEXT NOT NULL, turn INTEGER NOT NULL, project TEXT NOT NULL,
        mode TEXT NOT NULL, access TEXT NOT NULL, route TEXT, status TEXT NOT NULL,
        seconds REAL, input_tokens INTEGER, output_tokens INTEGER, cost REAL,
        selector_seconds REAL, selector_cost REAL, requests INTEGER, wait_seconds REAL
    );
    CREATE INDEX turns_by_task ON turns (task);
    CREATE TABLE prunings (
        seq INTEGER PRIMARY KEY, id TEXT NOT NULL, time TEXT NOT NULL,
        retention_days INTEGER NOT NULL, cutoff TEXT NOT NULL,
        through INTEGER NOT NULL, receipts INTEGER NOT NULL,
        last_digest TEXT NOT NULL, last_time TEXT NOT NULL, kept TEXT NOT NULL
    );
    CREATE TABLE sent (collector TEXT PRIMARY KEY, through INTEGER NOT NULL);

    -- The index, which store/index.py describes. It is derived, and no part of the chain.
    CREATE TABLE groups (
        id INTEGER PRIMARY KEY, key BLOB NOT NULL UNIQUE, facet TEXT NOT NULL,
        mode TEXT, family TEXT, status TEXT, source TEXT, asked INTEGER, band INTEGER,
        reason TEXT, applied TEXT, outcome TEXT, verdict TEXT, decider TEXT, menu TEXT, rules TEXT
    );
    CREATE TABLE filed (
        seq INTEGER PRIMARY KEY, id TEXT NOT NULL, time TEXT NOT NULL, project TEXT NOT NULL,
        main INTEGER NOT NULL, latency INTEGER, calibration INTEGER,
        ms, cost, costed, uncosted, input_tokens, output_tokens, untokened,
        worker_cost, worker_costed, confidence, hits
    );
    CREATE INDEX filed_by_time ON filed (time);
    CREATE INDEX filed_by_main ON filed (main, time);
    CREATE INDEX filed_by_project ON filed (project, main, time);
    CREATE INDEX filed_by_latency ON filed (latency, time) WHERE latency NOT NULL;
    CREATE INDEX filed_by_calibration ON filed (calibration, time) WHERE calibration NOT NULL;
    CREATE TABLE totals (
        facet TEXT, day TEXT, grp INTEGER, project TEXT, count,
        ms, cost, costed, uncosted, input_tokens, output_tokens, untokened,
        worker_cost, worker_costed, confidence, hits,
        PRIMARY KEY (facet, day, grp, project)
    ) WITHOUT ROWID;
    CREATE TRIGGER total_emptied AFTER UPDATE ON totals WHEN new.count = 0 BEGIN
        DELETE FROM totals
        WHERE (facet, day, grp, project) = (new.facet, new.day, new.grp, new.project);
    END;
    """,
    """
    CREATE INDEX receipts_of_placements ON receipts (seq)
    WHERE family IN ('route', 'model-routing');
    """,
    # Rows in the hash chain cannot be updated, so the view supplies the field for the old ones.
    f"""
    ALTER TABLE receipts ADD COLUMN fallback_by TEXT;
    ALTER TABLE groups ADD COLUMN fallback_by TEXT;
    ALTER TABLE outcomes ADD COLUMN cost_estimated INTEGER;
    CREATE INDEX outcomes_estimated ON outcomes (receipt) WHERE cost_estimated;
    ALTER TABLE turns ADD COLUMN cost_estimated INTEGER;
    UPDATE groups SET fallback_by = {_OLD_FALLBACK_BY};
    DROP VIEW IF EXISTS decisions;
    CREATE VIEW decisions AS
    SELECT r.seq, r.id, r.time, task, turn, project, family, mode, stage, backend, model, policy,
        candidates, excluded, choice, probabilities, confidence, checks,
        iif(rejection IS NULL, status, 'rejected') AS status,
        coalesce(rejection, reason) AS reason,
        fallback,
        iif(rejection IS NULL, applied, fallback) AS applied,
        iif(rejection IS NULL, source, 'fallback') AS source,
        coalesce(o.worker, r.worker) AS worker,
        tools, outcome, latency_ms, cached, cost, request_id, input_tokens, output_tokens,
        verdict, worker_cost, worker_seconds, observed,
        coalesce(fallback_by, {_OLD_FALLBACK_BY}) AS fallback_by, cost_estimated
    FROM receipts AS r
    LEFT JOIN outcomes AS o ON o.seq = (SELECT max(seq) FROM outcomes WHERE receipt = r.id);

    -- Picks that only agreed with the fallback move to twins of their groups, with negative ids.
    INSERT INTO groups
    SELECT -id, randomblob(12), facet, mode, family, status, 'agreed', asked, band, reason,
        applied, outcome, verdict, decider, menu, rules, fallback_by
    FROM groups WHERE source = 'selector';
    UPDATE filed SET main = -main, latency = -latency, calibration = -calibration
    WHERE seq IN (SELECT seq FROM decisions WHERE source = 'selector' AND applied = fallback);
    DELETE FROM totals WHERE grp IN (SELECT id FROM groups WHERE source = 'selector');
    INSERT INTO totals
    SELECT facet, substr(time, 1, span) AS day, groups.id, project, count(*), sum(ms), sum(cost),
        sum(costed), sum(uncosted), sum(input_tokens), sum(output_tokens), sum(untokened),
        sum(worker_cost), sum(worker_costed), sum(confidence), sum(hits)
    FROM filed CROSS JOIN groups CROSS JOIN (SELECT 0 AS span UNION ALL SELECT 10)
    WHERE groups.id IN (main, latency, calibration) AND +source IN ('selector', 'agreed')
    GROUP BY groups.id, day, project;
    """,
]

TASKS = [
    """
    CREATE TABLE tasks (
        id TEXT PRIMARY KEY, title TEXT NOT NULL, workspace TEXT NOT NULL,
        created TEXT NOT NULL, updated TEXT NOT NULL, status TEXT NOT NULL, turns INTEGER NOT NULL,
        route TEXT, pinned INTEGER NOT NULL, access TEXT NOT NULL, mode TEXT NOT NULL, session TEXT,
        project TEXT NOT NULL, verify TEXT, check_owed INTEGER NOT NULL, archived INTEGER NOT NULL
    );
    CREATE TABLE events (
        seq INTEGER PRIMARY KEY AUTOINCREMENT,
        task TEXT NOT NULL REFERENCES tasks ON DELETE CASCADE, body TEXT NOT NULL
    );
    CREATE INDEX events_by_task ON events (task);
    CREATE TABLE decision_states (
        receipt TEXT PRIMARY KEY,
        task TEXT REFERENCES tasks ON DELETE CASCADE, state TEXT NOT NULL
    );
    CREATE INDEX decision_states_by_task ON decision_states (task);
    CREATE TABLE provider_log (
        seq INTEGER PRIMARY KEY,
        task TEXT NOT NULL REFERENCES tasks ON DELETE CASCADE, body BLOB NOT NULL
    );
    CREATE INDEX provider_log_by_task ON provider_log (task);
    CREATE TABLE grants (
        workspace TEXT NOT NULL, rule TEXT NOT NULL, PRIMARY KEY (workspace, rule)
    );
    CREATE TABLE worktrees (workspace TEXT PRIMARY KEY, body TEXT NOT NULL);
    CREATE TABLE passages (
        seq INTEGER PRIMARY KEY REFERENCES events ON DELETE CASCADE,
        task TEXT NOT NULL, text TEXT NOT NULL, through INTEGER NOT NULL
    );
    CREATE INDEX passages_by_task ON passages (task);
    CREATE VIRTUAL TABLE passage_index USING fts5 (
        text, content = passages, content_rowid = seq, tokenize = trigram
    );
    CREATE TRIGGER passage_added AFTER INSERT ON passages BEGIN
        INSERT INTO passage_index (rowid, text) VALUES (new.seq, new.text);
    END;
    CREATE TRIGGER passage_removed AFTER DELETE ON passages BEGIN
        INSERT INTO passage_index (passage_index, rowid, text) VALUES ('delete', old.seq, old.text);
    END;
    CREATE TABLE unsent (
        seq INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE,
        task TEXT REFERENCES tasks ON DELETE CASCADE, queued INTEGER NOT NULL, body TEXT NOT NULL
    );
    CREATE TABLE scenarios (
        id TEXT PRIMARY KEY, task TEXT REFERENCES tasks ON DELETE CASCADE, body TEXT NOT NULL
    );
    CREATE INDEX scenarios_by_task ON scenarios (task);
    CREATE TABLE memos (key TEXT PRIMARY KEY, value TEXT NOT NULL);
    """,
    """
    ALTER TABLE tasks ADD COLUMN parent TEXT REFERENCES tasks ON DELETE CASCADE;
    CREATE INDEX tasks_by_parent ON tasks (parent);
    CREATE INDEX tasks_by_status ON tasks (status);
    CREATE INDEX events_by_type ON events (task, substr(body, 10, 4));
    ALTER TABLE tasks ADD COLUMN contract TEXT;
    CREATE TABLE run_records (
        task TEXT NOT NULL REFERENCES tasks ON DELETE CASCADE, kind TEXT NOT NULL,
        number INTEGER NOT NULL, body BLOB NOT NULL, PRIMARY KEY (task, kind, number)
    );
    CREATE TABLE context_entries (
        task TEXT NOT NULL REFERENCES tasks ON DELETE CASCADE, number INTEGER NOT NULL,
        compaction TEXT NOT NULL, kind TEXT NOT NULL, subject TEXT NOT NULL, size INTEGER NOT NULL,
        fate TEXT NOT NULL, chooser TEXT NOT NULL, receipt TEXT,
        call TEXT NOT NULL, text TEXT NOT NULL, PRIMARY KEY (task, number)
    );
    CREATE INDEX context_entries_by_fate ON context_entries (task, fate);
    """,
    """
    -- Version 3 is not released yet, so schema changes are added to this script.
    -- A link outlives its task, so that a deleted task is not offered again as a session.
    CREATE TABLE session_links (
        agent TEXT, session TEXT, task TEXT REFERENCES tasks ON DELETE SET NULL, body TEXT,
        PRIMARY KEY (agent, session)
    );
    CREATE INDEX session_links_by_task ON session_links (task);
    CREATE TRIGGER session_unlinked BEFORE DELETE ON tasks BEGIN
        UPDATE session_links SET body = NULL WHERE task = old.id;
    END;
    """,
]


def _add_event_fields(db: "Database") -> None:
    """Give a field to each fact that used to be cut out of a longer text."""
    db.executescript(f"""
        DROP INDEX events_by_type;
        ALTER TABLE events ADD COLUMN type TEXT AS (iif(json_valid(body), body ->> 'type', NULL));
        CREATE INDEX events_by_type ON events (task, type);
        UPDATE events SET body = json_set(body, '$.fallback_by', old.chooser)
        FROM (
            SELECT seq, {_OLD_FALLBACK_BY} AS chooser
            FROM (SELECT seq, body ->> 'reason' AS reason FROM events WHERE type = 'decision')
        ) AS old
        WHERE old.seq = events.seq AND old.chooser NOT NULL;
        UPDATE events SET body = json_set(body, '$.comment', substr(body ->> 'reason', 21))
        WHERE type = 'permission' AND body ->> 'reason' GLOB 'The user denied it. *';
    """)


def _mask_stored_secrets(db: "Database") -> None:
    """Releases up to 0.2.0 stored the keys in prompts, commands and titles as they were."""
    import msgspec

    from tiller.base.redaction import mask_title
    from tiller.model.events import Event
    from tiller.model.masking import without_secrets

    decode = msgspec.json.Decoder(Event).decode

    def mask_event(body: str) -> str:
        try:
            event = decode(body)
        except msgspec.DecodeError:
            return body
        safe = without_secrets(event)
        return body if safe == event else msgspec.json.encode(safe).decode()

    db.register_function(mask_title)
    db.register_function(mask_event)
    db.executescript("""
        PRAGMA secure_delete = ON;
        UPDATE tasks SET title = mask_title(title);
        UPDATE events SET body = mask_event(body) WHERE type != 'decision';
        UPDATE passages SET text = mask_title(text);
    """)


def _rebuild_search_index(db: "Database") -> None:
    db.executescript("DROP TRIGGER passage_added; DROP TRIGGER passage_removed;")
    db.table("passage_index").drop()
    db.table("passages").enable_fts(["text"], create_triggers=True, tokenize="trigram")


def _note_worktree_origins(db: "Database") -> None:
    """The sandbox hides a project's secrets from its worktrees by a note that 0.1.0 never wrote."""
    worktrees = worktrees_folder()
    for task in db.table("tasks").rows_where("workspace != project"):
        workspace = Path(task["workspace"])
        if worktrees in workspace.parents:
            note = worktrees / workspace.relative_to(worktrees).parts[0] / ".tiller-origin"
            if note.parent.is_dir() and not note.exists():
                write_atomically(note, os.fsencode(Path(task["project"]).resolve()))


def _note_changes(db: "Database") -> None:
    """Triggers give each changed thing the next revision, for `TaskStore.changed_since`."""
    db.executescript("""
        CREATE TABLE revisions (
            topic TEXT, key TEXT, revision INTEGER NOT NULL, PRIMARY KEY (topic, key)
        ) WITHOUT ROWID;
        CREATE INDEX revisions_in_order ON revisions (revision);
    """)
    watched = {  # each table's key, and the rows that count
        "tasks": ("{row}.id", "true"),
        "unsent": ("{row}.task", "{row}.queued"),
        "grants": ("''", "true"),
        "memos": ("''", "true"),
        "scenarios": ("''", "true"),
    }
    for table, (key, condition) in watched.items():
        for action, row in (("insert", "new"), ("update", "new"), ("delete", "old")):
            db.executescript(f"""
                CREATE TRIGGER {table}_{action}_noted AFTER {action} ON {table}
                WHEN {condition.format(row=row)} BEGIN
                    INSERT INTO revisions
                    SELECT '{table}', {key.format(row=row)}, coalesce(max(revision), 0) + 1
                    FROM revisions WHERE true
                    ON CONFLICT DO UPDATE SET revision = excluded.revision;
                END;
            """)


# By database and version: what runs after that version's script, in the same transaction.
STEPS: dict[tuple[str, int], list[Callable[["Database"], None]]] = {
    ("tasks", 3): [
        _add_event_fields,
        _mask_stored_secrets,
        _rebuild_search_index,
        _note_worktree_origins,
        _note_changes,
    ],
}
