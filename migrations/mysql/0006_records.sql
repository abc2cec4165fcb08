-- The history of the tags. A row is inserted before its change, which then sets `done`.
CREATE TABLE IF NOT EXISTS idmint_change (
    tag        VARBINARY(512) NOT NULL,
    revision   BIGINT         NOT NULL, -- the catalog's revision after the change
    at_us      BIGINT         NOT NULL, -- Unix microseconds. The last three digits are random
    done       INT            NOT NULL,
    actor      VARBINARY(512) NOT NULL, -- a token's name, or user@host
    action     VARBINARY(32)  NOT NULL,
    old_fields BLOB           NOT NULL, -- the fields that differ, as JSON
    new_fields BLOB           NOT NULL,
    PRIMARY KEY (tag, revision, at_us)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;

-- A few earlier values of each counter that has a limit, for its forecast.
CREATE TABLE IF NOT EXISTS idmint_sample (
    tag       VARBINARY(512) NOT NULL,
    at_ms     BIGINT         NOT NULL,
    in_period BIGINT         NOT NULL, -- as YYYYMMDD, or 0
    counter   BIGINT         NOT NULL,
    PRIMARY KEY (tag, at_ms)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;
