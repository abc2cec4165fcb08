//! Medians, and figures beside their targets.

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    (values[values.len() / 2] + values[(values.len() - 1) / 2]) / 2.0
}

pub fn figure(what: &str, value: f64) {
    println!("{what:<66}{value:>10.3}");
}

pub fn at_least(what: &str, value: f64, target: f64) {
    judge(what, value, value >= target, &format!(">= {target}"));
}

pub fn at_most(what: &str, value: f64, target: f64) {
    judge(what, value, value <= target, &format!("<= {target}"));
}

fn judge(what: &str, value: f64, met: bool, target: &str) {
    let verdict = if met { "met" } else { "MISSED" };
    println!("{what:<66}{value:>10.3}   {target:<9}{verdict}");
}
