"""The schemas, one script a version. A released script never changes: append another."""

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

    -- The index, which store/filing.py describes. It is derived, and no part of the chain.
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
    """,
]
