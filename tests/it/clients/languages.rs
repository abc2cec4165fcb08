//! Each package's README, and what is particular to one language.

use std::process::Command;

use super::installed::{self, SOURCES};
use super::scenarios::node;
use crate::recipes::{numbers, published_on};
use crate::support::*;

/// Runs a README's example against a new node, in an empty folder, and checks what it prints.
fn check_example(
    readme: &'static str,
    words: &str,
    program: impl Fn(&std::path::Path, String) -> Command,
) {
    let (database, folder) = (Database::sqlite(), tempfile::tempdir().unwrap());
    let node = database.node().tag("order", "").start();
    // The example has the default timeouts, so the node gets its slow first steps over with.
    assert_eq!(node.id("/segment/order"), 1);
    node.eventual_id("/snowflake");
    let source = published_on(readme, words).replace("localhost:8080", node.address());
    let output = ran(program(folder.path(), source).current_dir(&folder), b"");
    let [order, snowflake] = numbers(output.out())[..] else {
        panic!("{output:?}");
    };
    assert!((2..10_000).contains(&order), "{order}");
    assert!((twitter(snowflake).0 - now_ms()).abs() < 600_000);
}

#[test]
fn the_example_in_the_java_readme_runs() {
    let readme = include_str!("../../../clients/java/README.md");
    check_example(readme, "class Example", |folder, source| {
        std::fs::write(folder.join("Example.java"), source).unwrap();
        let class_path = format!("{}/client.jar:.", installed::java().display());
        let mut javac = Command::new(find_program(&["javac"]));
        javac.args(["--release", "8", "-cp", &class_path, "Example.java"]);
        ran(javac.current_dir(folder), b"").out();
        let mut java = installed::jvm(&class_path);
        java.arg("Example");
        java
    });
}

#[test]
fn the_example_in_the_go_readme_runs() {
    let readme = include_str!("../../../clients/go/README.md");
    check_example(readme, "func main", |folder, source| {
        std::fs::write(folder.join("main.go"), source).unwrap();
        let steps = published_on(readme, "go get github.com/idmint/idmint/clients/go@");
        let steps = steps.replace(
            "../idmint-go",
            &format!("{}/idmint-go", installed::go().display()),
        );
        let mut shell = Command::new("sh");
        shell
            .arg("-ec")
            .arg(format!("go mod init example\n{steps}go run ."));
        shell
    });
}

#[test]
fn the_examples_in_the_python_readme_run() {
    let readme = include_str!("../../../clients/python/README.md");
    for words in ["with idmint.Client", "async with idmint.AsyncClient"] {
        check_example(readme, words, |_, source| {
            let mut python = installed::python();
            python.args(["-c", &source]);
            python
        });
    }
}

/// Runs a program of checks with the URLs of a node, and of a gateway that is frozen.
fn check(program: &mut Command) -> Ran {
    let database = Database::sqlite();
    let node = node(&database).start();
    let frozen = Gateway::to(&node);
    frozen.set(Fault::Frozen);
    ran(program.args([&node.url, &frozen.url()]), b"")
}

fn check_python(name: &str) -> Ran {
    check(installed::python().args([&format!("{SOURCES}/python/checks.py"), name]))
}

#[test]
fn a_forked_python_child_does_not_hand_out_its_parents_buffer() {
    for fork in [
        "by_python",
        "by_c",
        "without_the_kernels_help",
        "on_another_system",
        "during_a_call",
        "with_a_worker_that_lives_on",
    ] {
        let ids = numbers(check_python(&format!("fork_{fork}")).out());
        assert!(ids.len() > 4_000, "{fork}");
        assert_distinct(&ids);
    }
}

#[test]
fn a_frozen_node_blocks_no_event_loop_and_close_ends_a_python_call() {
    assert_eq!(
        check_python("wait_for_a_frozen_node").out(),
        "closed closed closed\n"
    );
}

#[test]
fn an_exception_from_a_signal_handler_leaves_a_python_buffer_whole() {
    let ids = numbers(check_python("survive_exceptions_from_signals").out());
    assert!(ids.len() > 6_000);
    assert_rising(&ids);
    let ids = numbers(check_python("survive_real_signals").out());
    assert_eq!(ids.len(), 2_001);
    assert_rising(&ids);
}

#[test]
fn a_signal_handler_that_calls_a_python_client_gets_no_id_twice() {
    let ids = numbers(check_python("survive_calls_from_signals").out());
    assert!(ids.len() > 6_000);
    assert_distinct(&ids);
    assert_eq!(
        check_python("refuse_a_call_that_could_deadlock").out(),
        "bad_request\n"
    );
}

#[test]
fn a_waiting_python_call_fails_in_a_forked_child_whatever_locks_were_held() {
    assert_eq!(
        check_python("fork_while_other_threads_hold_the_locks").out(),
        "the process forked during this call\n".repeat(2)
    );
}

#[test]
fn python_calls_import_nothing_that_a_fork_could_leave_locked() {
    assert_eq!(
        check_python("import_nothing_during_calls").out(),
        "I-acme-0001\n"
    );
}

#[test]
fn gevent_may_patch_after_a_client_has_been_made() {
    let folder = tempfile::tempdir().unwrap();
    let mut pip = installed::python();
    pip.args("-m pip install --quiet --no-compile gevent==26.9.0 --target".split(' '));
    ran(pip.arg(folder.path()), b"").out();
    let mut python = installed::python();
    python.env("PYTHONPATH", folder.path());
    python.args([
        &format!("{SOURCES}/python/checks.py"),
        "patch_with_gevent_late",
    ]);
    assert_eq!(check(&mut python).out(), "1 2 3\n");
}

#[test]
fn python_callers_who_fill_the_queue_do_not_keep_their_refill_out() {
    assert_eq!(
        check_python("refill_for_a_full_queue").out(),
        "overloaded 1 2 3\n"
    );
}

#[test]
fn a_python_thread_gets_ids_after_the_main_thread_has_ended() {
    assert_eq!(check_python("outlive_the_main_thread").out(), "1\n");
}

#[test]
fn an_interrupt_or_close_ends_a_java_call() {
    let class_path = format!("{0}:{0}/client.jar", installed::java().display());
    let output = check(installed::jvm(&class_path).arg("Checks"));
    assert_eq!(
        output.out(),
        "store_unavailable true\n".repeat(2) + &"closed false\n".repeat(2)
    );
}

#[test]
fn a_context_or_close_ends_a_go_call() {
    let mut go = Command::new(find_program(&["go"]));
    go.current_dir(installed::go().join("program"));
    assert_eq!(
        check(go.args(["run", "./checks"])).out(),
        "true true\n".repeat(3)
    );
}
