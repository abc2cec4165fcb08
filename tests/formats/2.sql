-- Rows as format 2 writes them, on top of the first four migrations. Never edit this file.
INSERT INTO idmint_migration (version) VALUES (1), (2), (3), (4);
UPDATE idmint_store SET store_id = 'aa', min_format = 2;
UPDATE idmint_catalog SET revision = 2;
INSERT INTO idmint_lane (residue, stride, store_id, is_first) VALUES (1, 3, 'aa', 1), (2, 3, 'bb', 0);
UPDATE idmint_recovery SET epoch = 77, rewinds = 1, progress = 3, ended_ms = 1767225600000;
UPDATE idmint_tag SET high = 77;
UPDATE idmint_section SET ceiling = 77;
UPDATE idmint_worker SET reserved_until = 77;
INSERT INTO leaf_alloc (biz_tag, max_id, step, description) VALUES ('order', 200, 50, '');
INSERT INTO idmint_tag (name, folded, mode, retired, options, description, high, floor, revision) VALUES
    ('order', 'order', 'segment', 0, '{"step":50}', '', 200, 1, 1),
    ('inbox', 'inbox', 'sequence', 0, '{"step":100,"sections":2}', '', 901, 1, 2);
INSERT INTO idmint_section (tag, section, owner, term, ceiling) VALUES
    ('inbox', 0, 'ffffffffffffffffffffffffffffffff', 4, 300),
    ('inbox', 1, '', 2, 900);
INSERT INTO idmint_owner (token, url, lease_ms, heartbeat) VALUES
    ('ffffffffffffffffffffffffffffffff', 'http://127.0.0.1:9', 1000, 12);
