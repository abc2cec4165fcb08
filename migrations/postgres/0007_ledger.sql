CREATE TABLE IF NOT EXISTS idmint_number (
    tag         TEXT COLLATE "C" NOT NULL,
    series_key  TEXT COLLATE "C" NOT NULL,
    in_period   BIGINT           NOT NULL,
    after_value BIGINT           NOT NULL,
    from_value  BIGINT           NOT NULL,
    to_value    BIGINT           NOT NULL,
    skipped     BIGINT           NOT NULL,
    batch       BIGINT           NOT NULL,
    request     TEXT COLLATE "C",
    part        INTEGER          NOT NULL,
    local_time  BIGINT           NOT NULL,
    is_dated    INTEGER          NOT NULL,
    PRIMARY KEY (tag, series_key, in_period, after_value),
    UNIQUE (tag, request, part)
);

CREATE INDEX IF NOT EXISTS idmint_number_by_batch ON idmint_number (batch);

INSERT INTO idmint_number VALUES ('', '', 0, 0, 0, 0, 0, -1, NULL, 0, 0, 0) ON CONFLICT DO NOTHING;
