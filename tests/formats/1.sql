-- Rows as format 1 writes them, on top of the first migration. Never edit this file.
INSERT INTO idmint_migration (version) VALUES (1);
UPDATE idmint_store SET store_id = '0123456789abcdef0123456789abcdef';
UPDATE idmint_catalog SET revision = 4;
INSERT INTO leaf_alloc (biz_tag, max_id, step, description) VALUES
    ('Order', 5000, 50, 'orders'),
    ('gone', 301, 1000, ''),
    ('guarded', 71, 1000, ''),
    ('by_sql', 9, 5, NULL);
INSERT INTO idmint_tag (name, folded, mode, retired, options, description, high, floor, revision) VALUES
    ('Order', 'order', 'segment', 0, '{"start":100,"limit":99999,"max_step":500,"warm":true}', 'orders', 5000, 100, 1),
    ('gone', 'gone', 'segment', 1, '{}', '', 301, 1, 2),
    ('guarded', 'guarded', 'segment', 0, '{"fallback":true,"fence":{"layout":"js-safe","bound":500000000000000}}', '', 71, 1, 3),
    ('event', 'event', 'snowflake', 0, '{"layout":"weibo"}', 'events', 0, 1, 4);
INSERT INTO idmint_layout (name, definition) VALUES
    ('twitter', 'time:41 worker:10 sequence:12 tick=1ms epoch=1288834974657'),
    ('weibo', 'time:30 datacenter:4=0 business:2=0 worker:1 sequence:15 tick=1000ms epoch=1767225600000');
INSERT INTO idmint_worker (layout, worker, holder, reserved_until) VALUES
    ('twitter', 1023, 'ffffffffffffffffffffffffffffffff', 4102444800000),
    ('twitter', 1022, '', 1767225600000);
INSERT INTO idmint_node (token, host, port, version, heartbeat, started_ms, seen_ms) VALUES
    ('ffffffffffffffffffffffffffffffff', '127.0.0.1', 8080, '0.1.0', 12, 1767225600000, 1767225606000);
