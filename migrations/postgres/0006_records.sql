CREATE TABLE IF NOT EXISTS idmint_change (
    tag        TEXT COLLATE "C" NOT NULL,
    revision   BIGINT           NOT NULL,
    at_us      BIGINT           NOT NULL,
    done       INTEGER          NOT NULL,
    actor      TEXT             NOT NULL,
    action     TEXT             NOT NULL,
    old_fields TEXT             NOT NULL,
    new_fields TEXT             NOT NULL,
    PRIMARY KEY (tag, revision, at_us)
);

CREATE TABLE IF NOT EXISTS idmint_sample (
    tag       TEXT COLLATE "C" NOT NULL,
    at_ms     BIGINT           NOT NULL,
    in_period BIGINT           NOT NULL,
    counter   BIGINT           NOT NULL,
    PRIMARY KEY (tag, at_ms)
);
