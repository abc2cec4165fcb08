//! Tags: what users ask for, what the store holds, and the way from one to the other.

mod change;
mod history;
mod name;
mod patterns;
mod registry;
mod sets;
mod spec;
mod stored;

pub(crate) use change::Knowledge;
pub(crate) use name::{could_exist, fold, unknown};
pub(crate) use patterns::Patterns;
pub(crate) use registry::{
    Intent, Registry, RevisedRows, adopt, insert_copy, plain_companion, write_back_leaves,
};
pub(crate) use sets::Goal;
#[cfg(test)]
pub(crate) use spec::READ_ONLY;
pub use spec::TagSpec;
pub(crate) use spec::{Edit, FIELDS};
pub(crate) use stored::{
    DEFAULT_LAYOUT, Definition, Floors, Mode, ReserveRules, invalid, prevails, retired, share_used,
};
