CREATE TABLE IF NOT EXISTS idmint_owner (
    token     TEXT COLLATE "C" NOT NULL PRIMARY KEY,
    url       TEXT             NOT NULL,
    lease_ms  BIGINT           NOT NULL,
    heartbeat BIGINT           NOT NULL
);

CREATE TABLE IF NOT EXISTS idmint_section (
    tag     TEXT COLLATE "C" NOT NULL,
    section BIGINT           NOT NULL,
    owner   TEXT             NOT NULL,
    term    BIGINT           NOT NULL,
    ceiling BIGINT           NOT NULL,
    PRIMARY KEY (tag, section)
);
