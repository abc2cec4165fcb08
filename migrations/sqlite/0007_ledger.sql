CREATE TABLE IF NOT EXISTS idmint_number (
    tag         TEXT    NOT NULL,
    series_key  TEXT    NOT NULL,
    in_period   INTEGER NOT NULL,
    after_value INTEGER NOT NULL,
    from_value  INTEGER NOT NULL,
    to_value    INTEGER NOT NULL,
    skipped     INTEGER NOT NULL,
    batch       INTEGER NOT NULL,
    request     TEXT,
    part        INTEGER NOT NULL,
    local_time  INTEGER NOT NULL,
    is_dated    INTEGER NOT NULL,
    PRIMARY KEY (tag, series_key, in_period, after_value),
    UNIQUE (tag, request, part)
);

CREATE INDEX IF NOT EXISTS idmint_number_by_batch ON idmint_number (batch);

INSERT INTO idmint_number VALUES ('', '', 0, 0, 0, 0, 0, -1, NULL, 0, 0, 0) ON CONFLICT DO NOTHING;
