-- One row: whether the store is settling after it lost writes.
CREATE TABLE IF NOT EXISTS idmint_recovery (
    singleton INT            NOT NULL PRIMARY KEY,
    epoch     BIGINT         NOT NULL, -- random; each alarm gives a new one
    settling  INT            NOT NULL,
    progress  BIGINT         NOT NULL, -- moves while any node is repairing
    server    VARBINARY(255) NOT NULL, -- the server or cluster that the store last ran on
    rewinds   BIGINT         NOT NULL,
    ended_ms  BIGINT         NOT NULL  -- when the last recovery ended
) ENGINE = InnoDB;

INSERT IGNORE INTO idmint_recovery (singleton, epoch, settling, progress, server, rewinds, ended_ms)
VALUES (1, 0, 0, 0, '', 0, 0);

-- A dump is restored one table at a time. These rows, with an empty name, carry the epoch in each
-- table that has ranges, so that one restored after the alarm raises another.
INSERT IGNORE INTO idmint_tag (name, mode, retired, options, description, high, floor, revision)
VALUES ('', 'epoch', 1, '{}', '', 0, 0, 0);
INSERT IGNORE INTO idmint_section (tag, section, owner, term, ceiling) VALUES ('', 0, '', 0, 0);
INSERT IGNORE INTO idmint_worker (layout, worker, holder, reserved_until) VALUES ('', 0, '', 0);
