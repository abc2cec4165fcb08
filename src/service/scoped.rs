//! The tokens under `[[tokens]]`, from the settings and from `tokens_file`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use arc_swap::ArcSwap;
use foldhash::HashMap;
use parking_lot::Mutex;

use super::Rights;
use crate::config::{Digest, TokenSpec, digest};
use crate::text;

pub(super) struct Scoped {
    in_settings: Vec<TokenSpec>,
    file: Option<PathBuf>,
    /// That of the file's text, as it was last loaded.
    loaded: Mutex<Option<Digest>>,
    table: ArcSwap<Table>,
}

#[derive(Default)]
struct Table {
    /// A search by digest tells nothing of a secret, however long it takes.
    by_digest: HashMap<Digest, Arc<Rights>>,
    by_name: BTreeMap<Arc<str>, Arc<Rights>>,
    anonymous: Option<Arc<Rights>>,
}

impl Scoped {
    pub fn new(in_settings: Vec<TokenSpec>, file: Option<PathBuf>) -> Result<Self, String> {
        let scoped = Self {
            in_settings,
            file,
            loaded: Mutex::default(),
            table: ArcSwap::default(),
        };
        scoped.replace(&scoped.in_settings);
        scoped.reload().transpose()?;
        Ok(scoped)
    }

    /// `None` if there is no file. After a fault, the tokens stay as they were.
    pub fn reload(&self) -> Option<Result<(), String>> {
        let path = self.file.as_ref()?;
        let read = || {
            let toml = text::read_file(path)?;
            let source = path.display().to_string();
            // It may be in the middle of being written.
            if toml.trim().is_empty() {
                return Err(format!(
                    "{source} is empty; to admit nobody, leave a comment in it"
                ));
            }
            let version = Some(digest(toml.as_bytes()));
            if *self.loaded.lock() != version {
                let mut specs = self.in_settings.clone();
                TokenSpec::read_all(&source, &toml, &mut specs)?;
                self.replace(&specs);
                *self.loaded.lock() = version;
            }
            Ok(())
        };
        Some(read().map_err(|fault: String| format!("tokens_file: {fault}")))
    }

    fn replace(&self, specs: &[TokenSpec]) {
        let earlier = self.table.load();
        let mut table = Table::default();
        for spec in specs {
            let rights = Rights::new(spec, earlier.by_name.get(&*spec.name).map(Arc::as_ref));
            let digests = spec.digests.iter().map(|&digest| (digest, rights.clone()));
            table.by_digest.extend(digests);
            if spec.anonymous {
                table.anonymous = Some(rights.clone());
            }
            table.by_name.insert(rights.name.clone(), rights);
        }
        self.table.store(Arc::new(table));
    }

    /// The entry that has this secret or, without one, the anonymous entry.
    #[inline]
    pub fn find(&self, secret: Option<&[u8]>) -> Option<Arc<Rights>> {
        let table = self.table.load();
        match secret {
            Some(secret) => table.by_digest.get(&digest(secret)).cloned(),
            None => table.anonymous.clone(),
        }
    }

    pub fn all(&self) -> Vec<Arc<Rights>> {
        self.table.load().by_name.values().cloned().collect()
    }
}
