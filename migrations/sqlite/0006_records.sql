CREATE TABLE IF NOT EXISTS idmint_change (
    tag        TEXT    NOT NULL,
    revision   INTEGER NOT NULL,
    at_us      INTEGER NOT NULL,
    done       INTEGER NOT NULL,
    actor      TEXT    NOT NULL,
    action     TEXT    NOT NULL,
    old_fields TEXT    NOT NULL,
    new_fields TEXT    NOT NULL,
    PRIMARY KEY (tag, revision, at_us)
);

CREATE TABLE IF NOT EXISTS idmint_sample (
    tag       TEXT    NOT NULL,
    at_ms     INTEGER NOT NULL,
    in_period INTEGER NOT NULL,
    counter   INTEGER NOT NULL,
    PRIMARY KEY (tag, at_ms)
);
