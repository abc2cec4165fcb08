//! The binary, with the settings and arguments that the files in deploy/ give it. Only addresses
//! and folders are replaced. `deploy/check` covers the files' syntax.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::support::*;

const TOP: &str = env!("CARGO_MANIFEST_DIR");
const DOCKERFILE: &str = include_str!("../../deploy/Dockerfile");
const COMPOSE: &str = include_str!("../../deploy/compose.yaml");
const UNIT: &str = include_str!("../../deploy/idmint.service");
const KUBERNETES: &str = include_str!("../../deploy/kubernetes.yaml");
const SETTINGS: &str = include_str!("../../config/idmint.toml");

/// What a stopping node needs for freeing its leases in a store that does not answer.
const LEAVING_S: u64 = 10;

type Environment = BTreeMap<String, String>;

/// The rest of each line that begins with `start`.
fn all_after<'a>(file: &'a str, start: &'a str) -> impl Iterator<Item = &'a str> {
    file.lines()
        .filter_map(move |line| line.trim().strip_prefix(start))
}

#[track_caller]
fn after<'a>(file: &'a str, start: &'a str) -> &'a str {
    all_after(file, start).next().expect(start)
}

#[track_caller]
fn seconds(text: &str) -> u64 {
    text.trim_matches(['"', 's']).parse().expect(text)
}

fn variables<'a>(lines: impl Iterator<Item = &'a str>, separator: &str) -> Environment {
    let pairs = lines.map(|line| line.split_once(separator).expect(line));
    pairs
        .map(|(name, value)| (name.into(), value.into()))
        .collect()
}

fn image_environment() -> Environment {
    variables(all_after(DOCKERFILE, "ENV "), "=")
}

/// The image's HEALTHCHECK and then its CMD.
fn image_commands() -> [Vec<String>; 2] {
    let commands = all_after(DOCKERFILE, "CMD ").map(|json| serde_json::from_str(json).unwrap());
    commands.collect::<Vec<_>>().try_into().unwrap()
}

fn compose_environment() -> Environment {
    let lines = COMPOSE.lines().map(str::trim);
    let mut environment = image_environment();
    environment.extend(variables(lines.filter(|l| l.starts_with("IDMINT_")), ": "));
    environment
}

fn pod_environment() -> Environment {
    let (mut environment, mut name) = (image_environment(), "");
    for line in KUBERNETES.lines().map(str::trim) {
        name = line.strip_prefix("- name: ").unwrap_or(name);
        if let Some(value) = line.strip_prefix("value: ") {
            environment.insert(name.into(), value.into());
        }
    }
    environment
}

/// A loopback port and a folder, in place of a container's or a unit's own.
struct Host {
    port: Port,
    folder: TempDir,
    http: Http,
    /// What the files say, and what stands in for it.
    replaced: Vec<(String, String)>,
}

impl Host {
    fn new(secrets_folder: &str, secrets: &[(&str, &str)]) -> Self {
        let (port, folder) = (Port::new(), tempfile::tempdir().unwrap());
        for (name, secret) in secrets.iter().chain(&[("admin-token", ADMIN_TOKEN)]) {
            std::fs::write(folder.path().join(name), format!("{secret}\n")).unwrap();
        }
        let host = Self {
            http: Http::new(&port.address()),
            replaced: vec![("0.0.0.0:8080".into(), port.address())],
            port,
            folder,
        };
        let path = host.folder.path().display().to_string();
        host.replacing(secrets_folder, &path)
    }

    fn replacing(mut self, theirs: &str, ours: &str) -> Self {
        self.replaced.push((theirs.into(), ours.into()));
        self
    }

    fn local(&self, text: &str) -> String {
        let replace = |text: String, (theirs, ours): &(String, String)| text.replace(theirs, ours);
        self.replaced.iter().fold(text.into(), replace)
    }

    fn start(&self, environment: &Environment, arguments: &[impl AsRef<str>]) -> Process {
        let mut command = idmint();
        command.current_dir(self.folder.path());
        command.args(arguments.iter().map(|text| self.local(text.as_ref())));
        command.envs(environment.iter().map(|(k, v)| (k, self.local(v))));
        Process::spawn(&mut command, &self.folder.path().join("log"))
    }

    fn log(&self) -> String {
        std::fs::read_to_string(self.folder.path().join("log")).unwrap()
    }

    #[track_caller]
    fn until_status(&self, node: &mut Process, path: &str, status: u16) {
        until(path, || {
            assert_eq!(node.exited(), None, "{}", self.log());
            let answer = self.http.try_get(path);
            answer.is_ok_and(|answer| answer.status == status)
        });
    }

    fn passes_the_images_health_check(&self) -> bool {
        let [check, _] = image_commands();
        let mut command = Command::new(&check[0]);
        command.env("IDMINT_LISTEN", self.port.address());
        command.args(&check[1..]).output().unwrap().status.success()
    }

    #[track_caller]
    fn serves_and_stops(&self, mut node: Process) {
        self.until_status(&mut node, "/readyz", 200);
        // With the shipped timeouts, a busy machine can look like an outage.
        let register = || Some(self.http.admin("PUT", "/tags/order", json!({})));
        let answer = eventually("the store answers", || {
            register().filter(|a| a.status != 503)
        });
        assert!(matches!(answer.status, 200 | 201), "{}", answer.body);
        assert!(self.http.eventual_id("/segment/order") > 0);
        node.signal(Signal::TERM);
        assert!(node.wait().success(), "{}", self.log());
    }
}

#[test]
fn the_image_has_no_default_store_and_serves_from_one_that_is_named() {
    let host = Host::new("/data", &[]);
    let [_, serve] = image_commands();
    let mut environment = image_environment();
    // `migrate` makes the same check as `serve`, and never listens on the image's wildcard.
    let mut command = idmint();
    command.current_dir(host.folder.path()).envs(&environment);
    let refusal = String::from_utf8(command.arg("migrate").output().unwrap().stderr).unwrap();
    assert!(refusal.contains("no database is set"), "{refusal}");

    environment.insert(
        "IDMINT_DATABASE_URL".into(),
        "sqlite:///data/idmint.db".into(),
    );
    let mut node = host.start(&environment, &serve);
    host.until_status(&mut node, "/readyz", 200);
    assert!(host.folder.path().join("idmint.db").is_file());
}

#[test]
fn the_compose_service_turns_healthy_only_once_its_database_answers() {
    let database = Database::mysql();
    let proxy = Proxy::to(database.mysql_server().port.number);
    proxy.cut();
    let store = format!("app@127.0.0.1:{}/{}", proxy.port(), database.name());
    let [user, name] = ["MYSQL_USER: ", "MYSQL_DATABASE: "].map(|key| after(COMPOSE, key));
    let theirs = format!("{user}@mysql:3306/{name}");
    let environment = compose_environment();
    assert!(environment["IDMINT_DATABASE_URL"].ends_with(&theirs));
    let host = Host::new("/run/secrets", &[("database-password", "p@ss/w0rd")]);
    let host = host.replacing(&theirs, &store);

    let mut node = host.start(&environment, &image_commands()[1]);
    host.until_status(&mut node, "/healthz", 200);
    assert!(!host.passes_the_images_health_check());
    proxy.heal();
    until("it is healthy", || host.passes_the_images_health_check());
    host.serves_and_stops(node);
    assert!(!host.passes_the_images_health_check());
}

#[test]
fn the_unit_serves_with_its_credentials_and_the_shipped_settings() {
    let database = Database::mysql();
    let host = Host::new("%d", &[("database-url", &database.url())]);
    let settings = host.folder.path().join("idmint.toml");
    let shipped = SETTINGS.replace("127.0.0.1:8080", &host.port.address());
    std::fs::write(&settings, shipped).unwrap();
    let host = host.replacing("/etc/idmint/idmint.toml", settings.to_str().unwrap());
    let credentials = variables(all_after(UNIT, "LoadCredential="), ":");
    assert!(credentials.keys().eq(["admin-token", "database-url"]));

    let arguments: Vec<_> = after(UNIT, "ExecStart=").split(' ').skip(1).collect();
    let environment = variables(all_after(UNIT, "Environment="), "=");
    host.serves_and_stops(host.start(&environment, &arguments));
    assert!(database.max_id("order") > 1);
}

#[test]
fn a_pod_lives_but_is_not_ready_without_its_store_and_advertises_its_own_address() {
    let database = Database::mysql();
    let proxy = Proxy::to(database.mysql_server().port.number);
    proxy.cut();
    let url = MySql::url_through(proxy.port(), database.name());
    let host = Host::new(after(KUBERNETES, "mountPath: "), &[("database-url", &url)]);
    // Not the address that it listens on, which it would advertise by default.
    let pod = format!("localhost:{}", host.port.number);
    let host = host.replacing("$(POD_IP):8080", &pod);
    let probe = |name| after(KUBERNETES.split_once(name).unwrap().1, "path: ");

    let mut node = host.start(&pod_environment(), &image_commands()[1]);
    host.until_status(&mut node, probe("livenessProbe:"), 200);
    host.http.get(probe("startupProbe:")).expect(503);
    host.http.get(probe("readinessProbe:")).expect(503);
    proxy.heal();
    host.until_status(&mut node, probe("startupProbe:"), 200);
    until("the node owns a sequence at the pod's address", || {
        let tag = json!({"mode": "sequence", "sections": 1});
        host.http.admin("PUT", "/tags/inbox", tag);
        let answer = host.http.get("/sequence/inbox/ann");
        answer.header("idmint-owner") == Some(&format!("http://{pod}"))
    });

    let started = std::time::Instant::now();
    host.serves_and_stops(node);
    let drain_delay = seconds(&pod_environment()["IDMINT_DRAIN_DELAY"]);
    assert!(started.elapsed().as_secs() >= drain_delay);
}

/// The variable that a pod gets from this key of its Secret.
fn variable_from(key: &str) -> String {
    let (before, _) = KUBERNETES.split_once(&format!("key: {key}")).unwrap();
    let names = all_after(before, "- name: ");
    names.last().unwrap().into()
}

#[test]
fn the_unit_and_the_pod_can_each_be_given_a_witness_and_the_stores_id() {
    let [store, witness] = [Database::mysql(), Database::mysql()];
    let migrated = store.node_with(&witness).run("migrate");
    let id = migrated.out().trim();
    let secrets = [
        ("database-url", &*store.url()),
        ("witness-url", &*witness.url()),
    ];

    let unit = UNIT.replace("\n#LoadCredential=", "\nLoadCredential=");
    let unit = unit.replace("\n#Environment=", "\nEnvironment=");
    assert!(variables(all_after(&unit, "LoadCredential="), ":").contains_key("witness-url"));
    let mut of_unit = variables(all_after(&unit, "Environment="), "=");
    *of_unit.get_mut("IDMINT_EXPECT_STORE").unwrap() = id.into();
    let mut of_pod = pod_environment();
    of_pod.insert(variable_from("witness-url"), witness.url());
    of_pod.insert(variable_from("store-id"), id.into());
    assert_eq!(of_pod["IDMINT_EXPECT_STORE"], id);

    for (folder, environment) in [("%d", of_unit), (after(KUBERNETES, "mountPath: "), of_pod)] {
        let host = Host::new(folder, &secrets).replacing("$(POD_IP)", "localhost");
        let mut node = host.start(&environment, &["serve", "--listen", "0.0.0.0:8080"]);
        host.until_status(&mut node, "/readyz", 200);
        assert_eq!(host.http.flag("witness_paired"), 1);
    }
}

#[test]
fn no_supervisor_kills_a_node_that_is_stopping_in_time() {
    let of = |environment: Environment| {
        seconds(&environment["IDMINT_DRAIN_DELAY"]) + seconds(&environment["IDMINT_STOP_TIMEOUT"])
    };
    let shipped = ["#drain_delay = ", "stop_timeout = "].map(|key| seconds(after(SETTINGS, key)));
    let pod_grace = after(KUBERNETES, "terminationGracePeriodSeconds: ");
    for (grace, needed) in [
        (
            after(COMPOSE, "stop_grace_period: "),
            of(compose_environment()),
        ),
        (pod_grace, of(pod_environment())),
        (after(UNIT, "TimeoutStopSec="), shipped.iter().sum()),
    ] {
        assert!(seconds(grace) >= needed + LEAVING_S, "{grace} for {needed}");
    }
}

fn sources(folder: &Path) -> Vec<PathBuf> {
    let paths = folder
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path());
    paths
        .flat_map(|path| match path.is_dir() {
            true => sources(&path),
            false => vec![path],
        })
        .collect()
}

/// The library, binary, examples and benchmarks whose files Cargo finds in this folder.
fn targets(folder: &Path) -> Vec<String> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["metadata", "--no-deps", "--offline", "--format-version=1"]);
    let output = cargo.current_dir(folder).output().unwrap();
    let complaint = String::from_utf8_lossy(&output.stderr);
    let metadata: serde_json::Value = serde_json::from_slice(&output.stdout).expect(&complaint);
    let all = metadata["packages"][0]["targets"].as_array().unwrap();
    let built = all.iter().filter(|target| target["kind"][0] != "test");
    built.map(|target| target["name"].to_string()).collect()
}

#[test]
fn the_images_build_context_has_every_file_that_the_manifest_and_the_sources_name() {
    let context = tempfile::tempdir().unwrap();
    let kept = all_after(include_str!("../../.dockerignore"), "!");
    let mut copy = Command::new("cp");
    copy.current_dir(TOP).args(["-R", "--parents"]).args(kept);
    assert!(copy.arg(context.path()).status().unwrap().success());

    assert_eq!(targets(context.path()), targets(Path::new(TOP)));

    let mut included = 0;
    for source in sources(&context.path().join("src")) {
        if source.ends_with("tests.rs") {
            continue;
        }
        let text = std::fs::read_to_string(&source).unwrap();
        let built = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        let built = built.replace("include_bytes!(", "include_str!(");
        for rest in built.split("include_str!(").skip(1) {
            let mut texts = rest.split('"').skip(1).step_by(2);
            let file = match texts.next().unwrap() {
                // The name is put together, and its folder comes next.
                "CARGO_MANIFEST_DIR" => {
                    context.path().join(texts.next().unwrap().trim_matches('/'))
                }
                name => source.with_file_name(name),
            };
            assert!(file.exists(), ".dockerignore leaves out {file:?}");
            included += 1;
        }
    }
    assert!(included > 0);
}
