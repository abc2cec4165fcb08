//! `/openapi.json`.

use crate::support::*;

const SNAPSHOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/openapi.json");

#[test]
fn the_document_is_the_one_in_the_docs() {
    let database = Database::sqlite();
    let served = database
        .node()
        .start()
        .get("/openapi.json")
        .expect(200)
        .body
        .clone();
    let kept = std::fs::read_to_string(SNAPSHOT)
        .unwrap_or_default()
        .replace('\r', "");
    if served != kept {
        let new = concat!(env!("CARGO_TARGET_TMPDIR"), "/openapi.json");
        std::fs::write(new, served).unwrap();
        panic!("the document has changed; if that is meant: cp {new} {SNAPSHOT}");
    }
}

#[test]
fn every_documented_operation_is_served_and_guarded_as_documented() {
    let database = Database::sqlite();
    let node = database.node().set("api_token", "key").start();
    let (api, mut operations) = (node.get("/openapi.json").json(), 0);
    for (path, methods) in api["paths"].as_object().unwrap() {
        for (method, operation) in methods.as_object().unwrap() {
            let answer = node.send(
                &method.to_uppercase(),
                &path.replace(['{', '}'], ""),
                &[],
                b"",
            );
            let security = operation["security"].to_string();
            match ["admin_token", "api_token"]
                .into_iter()
                .find(|token| security.contains(token))
            {
                Some(token) => answer.problem(401, "unauthorized", token),
                None => drop(answer.expect(200)),
            }
            operations += 1;
        }
    }
    assert!(operations >= 38, "{operations}");
}
