CREATE TABLE IF NOT EXISTS idmint_recovery (
    singleton INTEGER NOT NULL PRIMARY KEY,
    epoch     INTEGER NOT NULL,
    settling  INTEGER NOT NULL,
    progress  INTEGER NOT NULL,
    server    TEXT    NOT NULL,
    rewinds   INTEGER NOT NULL,
    ended_ms  INTEGER NOT NULL
);

INSERT OR IGNORE INTO idmint_recovery (singleton, epoch, settling, progress, server, rewinds, ended_ms)
VALUES (1, 0, 0, 0, '', 0, 0);

INSERT OR IGNORE INTO idmint_tag (name, mode, retired, options, description, high, floor, revision)
VALUES ('', 'epoch', 1, '{}', '', 0, 0, 0);
INSERT OR IGNORE INTO idmint_section (tag, section, owner, term, ceiling) VALUES ('', 0, '', 0, 0);
INSERT OR IGNORE INTO idmint_worker (layout, worker, holder, reserved_until) VALUES ('', 0, '', 0);
