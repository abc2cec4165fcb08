//! Tokens in files, which a node reads again while it runs.

use crate::support::*;

fn until_status(node: &Node, secret: &str, status: u16) {
    node.with_token(secret)
        .eventual_answer("/segment/order", status);
}

fn until_loaded_is(node: &Node, setting: &str, value: f64) {
    let series = format!("file_loaded{{setting=\"{setting}\"}}");
    until(&series, || node.metric(&series) == Some(value));
}

#[test]
fn comments_in_a_token_file_are_comments_and_a_faulty_file_shows() {
    let database = Database::sqlite();
    let setup = database
        .node()
        .tag("order", "")
        .set("api_token_file", "tokens");
    setup.write("tokens", "old\n");
    let node = setup.start();
    until_status(&node, "old", 200);

    node.setup().write(
        "tokens",
        "\u{feff}# rotated today\r\n#\r\nnew # for the shop\r\n#payments\r\n",
    );
    until_status(&node, "old", 401);
    for (secret, status) in [
        ("new", 200),
        ("#payments", 200),
        ("#", 401),
        ("rotated", 401),
    ] {
        node.with_token(secret).get("/segment/order").expect(status);
    }
    node.until_logged("a line that begins with # is a valid token");
    until_loaded_is(&node, "api_token_file", 1.0);

    node.setup().write("tokens", "two words\n");
    until_loaded_is(&node, "api_token_file", 0.0);
    node.with_token("new").get("/segment/order").expect(200);
    node.setup().write("tokens", "# all revoked\n");
    until_status(&node, "new", 401);
    node.get("/segment/order").expect(401);
    until_loaded_is(&node, "api_token_file", 1.0);
}

#[test]
fn a_tokens_file_is_reloaded_and_that_renews_no_quota() {
    let entry = |secret: &str| {
        format!(
            "\u{feff}[[tokens]]\r\nname = '支付'\r\n{secret}\r\nrole = 'Issue'\r\nids_per_minute = 1000\r\n"
        )
    };
    let database = Database::sqlite();
    let setup = database
        .node()
        .tag("order", "")
        .set("tokens_file", "tokens.toml");
    let setup = setup.token("fixed", "role = 'issue'");
    setup.write("tokens.toml", &entry("secret = 'old'"));
    let node = setup.start();
    node.with_token("old").get("/segment/order?count=900").ids();

    // Of "abc", from FIPS 180.
    let digest = "BA7816BF8F01CFEA414140DE5DAE2223B00361A396177A9CB410FF61F20015AD";
    node.setup()
        .write("tokens.toml", &entry(&format!("sha256 = '{digest}'")));
    until_status(&node, "abc", 200);
    node.with_token("abc")
        .get("/segment/order?count=900")
        .expect(429);
    for refused in ["old", digest] {
        node.with_token(refused).get("/segment/order").expect(401);
    }

    for faulty in [
        "",
        "[[tokens]]\nname = 'a'\nsecret = 'not-for-logs",
        "listen = 'a'",
    ] {
        node.setup().write("tokens.toml", faulty);
        until_loaded_is(&node, "tokens_file", 0.0);
        node.with_token("abc").get("/segment/order").expect(200);
        node.setup().write("tokens.toml", &entry("secret = 'abc'"));
        until_loaded_is(&node, "tokens_file", 1.0);
    }
    assert!(
        !node
            .until_logged("keeping the tokens")
            .contains("not-for-logs")
    );

    node.setup().write("tokens.toml", "# nobody\n");
    until_status(&node, "abc", 401);
    node.get("/segment/order").expect(401);
    node.holder_of("fixed").id("/segment/order");
}
