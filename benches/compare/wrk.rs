//! Load from wrk, on one thread.

use std::process::Command;

use crate::report::median;

/// `done` runs once at the end, so it costs the load nothing.
const SUMMARY: &str = r#"
done = function(s, latency)
  local e = s.errors
  print(string.format("result %f %d %d %d %d", s.requests / s.duration * 1e6, latency:percentile(50),
    latency:percentile(99), latency:percentile(99.9), e.connect + e.read + e.write + e.status + e.timeout))
end"#;

#[derive(Debug, Clone, Copy, Default)]
pub struct Load {
    pub per_second: f64,
    pub p50_us: f64,
    pub p99_us: f64,
    pub p999_us: f64,
    pub errors: f64,
}

impl Load {
    /// The median of each figure, and all the errors.
    pub fn of(rounds: &[Self]) -> Self {
        let of = |figure: fn(&Self) -> f64| median(rounds.iter().map(figure));
        Self {
            per_second: of(|load| load.per_second),
            p50_us: of(|load| load.p50_us),
            p99_us: of(|load| load.p99_us),
            p999_us: of(|load| load.p999_us),
            errors: rounds.iter().map(|load| load.errors).sum(),
        }
    }

    /// The median, over the rounds, of one contestant's figure divided by another's.
    pub fn ratio(ours: &[Self], theirs: &[Self], figure: fn(&Self) -> f64) -> f64 {
        median(
            ours.iter()
                .zip(theirs)
                .map(|(ours, theirs)| figure(ours) / figure(theirs)),
        )
    }

    /// Prints the medians of `rounds` as a row, and returns them.
    pub fn row(name: &str, rounds: &[Self]) -> Self {
        let load = Self::of(rounds);
        println!(
            "  {name:<34}{:>8.0} req/s   p50 {:>6.0}   p99 {:>6.0}   p99.9 {:>6.0} us   {} errors",
            load.per_second, load.p50_us, load.p99_us, load.p999_us, load.errors
        );
        load
    }
}

pub fn run(url: &str, connections: u32, seconds: u32) -> Load {
    run_script(url, connections, seconds, "")
}

/// Goes round `paths` on 64 connections. The requests are made beforehand, so that wrk does the same
/// work for any list of the same length.
pub fn run_paths(url: &str, seconds: u32, paths: &[String]) -> Load {
    let lua = format!(
        "local all, at = {{}}, 0
         init = function()
           for path in ([[{}]]):gmatch('%S+') do all[#all + 1] = wrk.format(nil, path) end
         end
         request = function() at = at % #all + 1; return all[at] end",
        paths.join(" ")
    );
    run_script(url, 64, seconds, &lua)
}

/// `lua` is a script for wrk.
pub fn run_script(url: &str, connections: u32, seconds: u32, lua: &str) -> Load {
    let script = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&script, format!("{lua}\n{SUMMARY}")).unwrap();
    let mut wrk = Command::new("wrk");
    wrk.args([
        "-t1",
        &format!("-c{connections}"),
        &format!("-d{seconds}s"),
        "-s",
    ]);
    let output = wrk.arg(script.path()).arg(url).output().expect("wrk runs");
    let text = String::from_utf8_lossy(&output.stdout);
    let Some(line) = text.lines().find_map(|line| line.strip_prefix("result ")) else {
        panic!("wrk failed on {url}: {output:?}");
    };
    let numbers: Vec<f64> = line.split(' ').map(|n| n.parse().unwrap()).collect();
    Load {
        per_second: numbers[0],
        p50_us: numbers[1],
        p99_us: numbers[2],
        p999_us: numbers[3],
        errors: numbers[4],
    }
}
