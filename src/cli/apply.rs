//! `idmint tag apply`, and `idmint tag list --toml`, which writes its file.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use futures_util::{FutureExt, StreamExt, stream};
use serde::Serialize;
use serde_json::{Map, Value};

use super::backend::{Backend, ServerFlags};
use super::output;
use super::progress::Progress;
use crate::admin::{Change, Revised, View};
use crate::config::bad_config;
use crate::role::IfMissing;
use crate::tag::{self, Goal};
use crate::text::quoted;
use crate::{Config, Result, TagSpec};

#[derive(clap::Args, Default)]
pub(super) struct Apply {
    /// A field that a tag leaves out gets its default
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Show what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// The same, and exit with 1 if anything would change
    #[arg(long)]
    check: bool,
    /// Also retire every tag that no file lists
    #[arg(long)]
    prune: bool,
    /// Prune only the tags whose names begin with this; may be repeated
    #[arg(long, value_name = "TEXT", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    prefix: Vec<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// One change to one tag.
struct Step {
    planned: Revised,
    goal: Goal,
}

#[derive(Serialize)]
struct Shown<'a> {
    name: &'a str,
    action: &'static str,
    old: Map<String, Value>,
    new: Map<String, Value>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    irreversible: &'a [String],
}

impl Apply {
    /// `idmint tag apply FILE`, with no flags.
    pub fn of(file: PathBuf) -> Self {
        Self {
            files: vec![file],
            ..Self::default()
        }
    }

    fn is_dry(&self) -> bool {
        self.dry_run || self.check
    }

    /// Returns `false` if `--check` has found a difference.
    pub async fn run(self, config: Config, server: &ServerFlags) -> Result<bool> {
        let specs = self.read(&config, server.is_set())?;
        let if_missing = if self.is_dry() {
            IfMissing::Refuse
        } else {
            IfMissing::Create
        };
        let mut done = Vec::new();
        let apply = async |backend: &Backend<'_>| {
            let steps = self.plan(backend, specs).await?;
            let outcome = if self.is_dry() {
                done.extend(steps.into_iter().map(|step| step.planned));
                Ok(())
            } else {
                take_all(backend, &steps, &mut done).await
            };
            self.report(backend, &done).and(outcome)
        };
        server.with_backend(config, if_missing, apply).await?;
        Ok(!self.check || done.is_empty())
    }

    /// The tags in the files.
    pub fn read(&self, config: &Config, has_server: bool) -> Result<Vec<TagSpec>> {
        let mut specs = Vec::new();
        let mut sources = HashMap::<String, &Path>::new();
        for path in &self.files {
            let file = Config::from_file(path)?;
            let name = path.display();
            if file.names_a_store() && !config.names_a_store() && !has_server {
                return Err(bad_config(format!(
                    "{name} names a store, but only its tags are read here; add --config {name}"
                )));
            }
            if file.tags.is_empty() {
                return Err(bad_config(format!("{name} has no [[tags]]")));
            }
            for spec in file.tags {
                let tag = quoted(&spec.name);
                match sources.insert(tag::fold(&spec.name), path) {
                    None => specs.push(spec),
                    Some(earlier) if std::ptr::eq(earlier, path.as_path()) => {
                        return Err(bad_config(format!(
                            "{name} has two tags that differ only by case, one of them {tag}"
                        )));
                    }
                    Some(earlier) => {
                        let earlier = earlier.display();
                        return Err(bad_config(format!(
                            "both {earlier} and {name} have the tag {tag}"
                        )));
                    }
                }
            }
        }
        Ok(specs)
    }

    /// Every tag is checked before any is changed.
    async fn plan(&self, backend: &Backend<'_>, specs: Vec<TagSpec>) -> Result<Vec<Step>> {
        let listed: HashSet<_> = specs.iter().map(|spec| spec.name.clone()).collect();
        let mut steps = plan_all(backend, &specs).await?;
        let is_ours = |name: &str| {
            self.prefix.is_empty() || self.prefix.iter().any(|prefix| name.starts_with(prefix))
        };
        let mut others = backend.all_tags(false).await?;
        others.retain(|tag| !listed.contains(&tag.name) && is_ours(&tag.name));
        if self.prune {
            let retire = |old: View| Step {
                goal: Goal::Retire(old.name.clone()),
                planned: Revised {
                    new: old.as_retired(),
                    old: Some(old),
                    irreversible: Vec::new(),
                },
            };
            steps.extend(others.into_iter().map(retire));
        } else if let Some(first) = others.first() {
            let files = if self.files.len() == 1 {
                "file does"
            } else {
                "files do"
            };
            output::note(format_args!(
                "the {files} not list {} of the store's tags, such as {}; --prune retires those",
                others.len(),
                quoted(&first.name)
            ));
        }
        Ok(steps)
    }

    fn report(&self, backend: &Backend<'_>, done: &[Revised]) -> Result<()> {
        let verb = if self.is_dry() {
            "would change"
        } else {
            "changed"
        };
        let noun = if done.len() == 1 { "tag" } else { "tags" };
        backend.say_changed(format_args!("{verb} {} {noun}", done.len()));
        if self.json {
            let changes: Vec<_> = done.iter().map(shown).collect();
            return output::json(&serde_json::json!({ "changes": changes }));
        }
        output::lines(done.iter().flat_map(|tag| {
            let heading = format!("{} {}", action(tag), quoted(&tag.new.name));
            let marks = tag
                .irreversible
                .iter()
                .map(|effect| format!("  cannot be undone: {effect}"));
            [heading]
                .into_iter()
                .chain(output::differences(tag))
                .chain(marks)
        }))
    }
}

/// The steps for those of the tags that differ from the store's.
async fn plan_all(backend: &Backend<'_>, specs: &[TagSpec]) -> Result<Vec<Step>> {
    let put = |spec: &TagSpec| Goal::Put(Box::new(spec.clone()));
    let mut progress = Progress::new("checking", specs.len());
    let mut steps = Vec::new();
    let plan = async |specs: &[TagSpec]| {
        let goals = specs.iter().map(put).collect();
        backend.together(goals, true).await
    };
    let (size, at_once) = backend.set_limits(true);
    let sets =
        stream::iter(specs.chunks(size)).map(|specs| plan(specs).map(move |plans| (specs, plans)));
    let mut sets = sets.buffered(at_once);
    while let Some((specs, plans)) = sets.next().await {
        for (spec, planned) in specs.iter().zip(plans?) {
            let planned = match planned {
                Some(planned) => planned,
                None => plan_alone(backend, spec).await?,
            };
            if changes_anything(&planned) {
                let goal = put(spec);
                steps.push(Step { planned, goal });
            }
            progress.advance();
        }
    }
    Ok(steps)
}

async fn plan_alone(backend: &Backend<'_>, spec: &TagSpec) -> Result<Revised> {
    backend.put(spec.clone(), true).await.map_err(|error| {
        let name = quoted(&spec.name);
        let detail = format!("nothing was changed, because of {name}: {error}");
        error.kind().with(detail)
    })
}

fn changes_anything(tag: &Revised) -> bool {
    tag.old.is_none() || !tag.differences().1.is_empty()
}

/// Takes the steps until one fails, and adds each that has been taken to `done`.
async fn take_all(backend: &Backend<'_>, steps: &[Step], done: &mut Vec<Revised>) -> Result<()> {
    let mut progress = Progress::new("changing", steps.len());
    let (size, _) = backend.set_limits(false);
    for steps in steps.chunks(size) {
        let goals = steps.iter().map(|step| step.goal.clone()).collect();
        let mut outcome = Ok(());
        for (step, taken) in steps.iter().zip(backend.together(goals, false).await?) {
            match taken {
                Some(tag) => done.push(tag),
                None if outcome.is_ok() => {
                    outcome = take_alone(backend, step).await.map(|tag| done.push(tag));
                }
                None => {}
            }
            progress.advance();
        }
        outcome?;
    }
    Ok(())
}

async fn take_alone(backend: &Backend<'_>, step: &Step) -> Result<Revised> {
    let mut tag = match &step.goal {
        Goal::Put(spec) => backend.put((**spec).clone(), false).await?,
        Goal::Retire(name) => backend.change(name, Change::Retire).await?,
    };
    // The set that failed may have made the change, or begun it.
    if step.planned.old.is_none() || !changes_anything(&tag) {
        tag.old.clone_from(&step.planned.old);
        tag.irreversible.clone_from(&step.planned.irreversible);
    }
    Ok(tag)
}

pub(super) fn export(specs: &[TagSpec]) -> Result<()> {
    output::lines(
        specs
            .iter()
            .map(|spec| output::toml_table("tags", spec.fields())),
    )
}

fn action(tag: &Revised) -> &'static str {
    match &tag.old {
        None => "register",
        Some(_) if tag.new.retired => "retire",
        Some(old) if old.retired => "revive",
        Some(_) => "change",
    }
}

fn shown(tag: &Revised) -> Shown<'_> {
    let (old, new) = tag.differences();
    Shown {
        name: &tag.new.name,
        action: action(tag),
        old,
        new,
        irreversible: &tag.irreversible,
    }
}
