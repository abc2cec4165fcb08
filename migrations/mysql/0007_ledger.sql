-- The numbers of exact sequences. The rows of a series form a chain, so no two can follow the same one.
CREATE TABLE IF NOT EXISTS idmint_number (
    tag         VARBINARY(512) NOT NULL,
    series_key  VARBINARY(256) NOT NULL,
    in_period   BIGINT         NOT NULL, -- as YYYYMMDD, or 0
    after_value BIGINT         NOT NULL, -- to_value of the row before, or 0
    from_value  BIGINT         NOT NULL,
    to_value    BIGINT         NOT NULL,
    skipped     BIGINT         NOT NULL, -- how much of the gaps of its tag the series has skipped
    batch       BIGINT         NOT NULL, -- the insert that made the row, or 0 once it has been cleared
    request     VARBINARY(200) NULL,     -- the idempotency key
    part        INT            NOT NULL, -- the place of the key in a request for several
    local_time  BIGINT         NOT NULL, -- the time that the numbers show, in seconds
    is_dated    INT            NOT NULL, -- whether the caller chose the date
    PRIMARY KEY (tag, series_key, in_period, after_value),
    UNIQUE KEY by_request (tag, request, part),
    KEY by_batch (batch)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;

-- The row of the table itself. Its to_value is the time before which rows may be cleared.
INSERT INTO idmint_number VALUES ('', '', 0, 0, 0, 0, 0, -1, NULL, 0, 0, 0);
