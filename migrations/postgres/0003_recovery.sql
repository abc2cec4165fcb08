CREATE TABLE IF NOT EXISTS idmint_recovery (
    singleton INTEGER NOT NULL PRIMARY KEY,
    epoch     BIGINT  NOT NULL,
    settling  INTEGER NOT NULL,
    progress  BIGINT  NOT NULL,
    server    TEXT    NOT NULL,
    rewinds   BIGINT  NOT NULL,
    ended_ms  BIGINT  NOT NULL
);

INSERT INTO idmint_recovery (singleton, epoch, settling, progress, server, rewinds, ended_ms)
VALUES (1, 0, 0, 0, '', 0, 0) ON CONFLICT (singleton) DO NOTHING;

INSERT INTO idmint_tag (name, mode, retired, options, description, high, floor, revision)
VALUES ('', 'epoch', 1, '{}', '', 0, 0, 0) ON CONFLICT (name) DO NOTHING;
INSERT INTO idmint_section (tag, section, owner, term, ceiling)
VALUES ('', 0, '', 0, 0) ON CONFLICT (tag, section) DO NOTHING;
INSERT INTO idmint_worker (layout, worker, holder, reserved_until)
VALUES ('', 0, '', 0) ON CONFLICT (layout, worker) DO NOTHING;
