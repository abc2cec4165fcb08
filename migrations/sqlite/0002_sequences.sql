CREATE TABLE IF NOT EXISTS idmint_owner (
    token     TEXT    NOT NULL PRIMARY KEY,
    url       TEXT    NOT NULL,
    lease_ms  INTEGER NOT NULL,
    heartbeat INTEGER NOT NULL
);

CREATE TABLE IF NOT EXISTS idmint_section (
    tag     TEXT    NOT NULL,
    section INTEGER NOT NULL,
    owner   TEXT    NOT NULL,
    term    INTEGER NOT NULL,
    ceiling INTEGER NOT NULL,
    PRIMARY KEY (tag, section)
);
