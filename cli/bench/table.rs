//! Results as tables, which read well on a terminal and are also Markdown.

use std::iter;

use super::measure::{Figures, Outcome, Row, Timed, peer_names, timed};

pub struct Column {
    heading: String,
    cells: Vec<String>,
    is_numeric: bool,
}

impl Column {
    pub fn text(heading: &str, cells: impl IntoIterator<Item = String>) -> Self {
        Self { heading: heading.into(), cells: cells.into_iter().collect(), is_numeric: false }
    }

    pub fn numbers(heading: &str, decimals: usize, values: impl IntoIterator<Item = Option<f64>>) -> Self {
        let cell = |value: Option<f64>| value.map(|value| format!("{value:.decimals$}")).unwrap_or_default();
        Self { is_numeric: true, ..Self::text(heading, values.into_iter().map(cell)) }
    }

    /// The heading, the rule and the cells, all of one width.
    fn lines(&self) -> Vec<String> {
        let texts = || iter::once(&self.heading).chain(&self.cells);
        let width = texts().map(|text| text.chars().count()).max().unwrap_or_default();
        let padded =
            |text| if self.is_numeric { format!(" {text:>width$} ") } else { format!(" {text:width$} ") };
        let mut lines: Vec<_> = texts().map(padded).collect();
        lines.insert(1, "-".repeat(width + 1) + if self.is_numeric { ":" } else { "-" });
        lines
    }
}

/// Columns that have nothing in them are left out.
pub fn render(columns: &[Column]) -> String {
    let filled = columns.iter().filter(|column| column.cells.iter().any(|cell| !cell.is_empty()));
    let columns: Vec<_> = filled.map(Column::lines).collect();
    let line = |i: usize| columns.iter().fold(String::from("|"), |line, column| line + &column[i] + "|");
    (0..columns.first().map_or(0, Vec::len)).map(line).collect::<Vec<_>>().join("\n")
}

/// The cases, the groups, and the cases that were not timed.
pub fn results(rows: &[Row]) -> String {
    let timed = timed(rows);
    let untimed = rows.iter().filter_map(|Row { id, outcome }| match outcome {
        Outcome::Timed(_) => None,
        Outcome::Skipped { skipped } => Some(format!("- skipped `{id}`: {skipped}")),
        Outcome::Failed { error } => Some(format!("- FAILED `{id}`: {error}")),
    });
    let parts = [cases(&timed), groups(&timed), untimed.collect::<Vec<_>>().join("\n")];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
}

fn cases(timed: &[Timed]) -> String {
    let numbers = |heading: &str, decimals, value: &dyn Fn(&Figures) -> Option<f64>| {
        Column::numbers(heading, decimals, timed.iter().map(|(_, figures)| value(figures)))
    };
    let mut columns = vec![
        Column::text("case", timed.iter().map(|&(id, _)| id.into())),
        numbers("bytes", 0, &|figures| Some(figures.bytes as f64)),
        numbers("true_bytes", 0, &|figures| figures.gaps.as_ref().map(|gaps| gaps.true_bytes as f64)),
        numbers("us", 2, &|figures| Some(figures.us)),
        numbers("memcpy", 2, &|figures| Some(figures.yardstick())),
        numbers("GB/s", 1, &|figures| Some(figures.rate(figures.us))),
        numbers("memcpy GB/s", 1, &|figures| Some(figures.rate(figures.yardstick()))),
        numbers("speed", 3, &|figures| Some(figures.speed())),
    ];
    columns.extend(peer_names(timed).map(|name| numbers(name, 3, &|figures| figures.peer_speed(name))));
    columns.push(numbers("ours/best", 3, &|figures| Some(figures.speed() / figures.best_peer_speed()?)));
    columns.push(Column::text(
        "plan",
        timed.iter().map(|(_, figures)| figures.plan.clone().unwrap_or_default()),
    ));
    render(&columns)
}

/// A case's group is its id up to the first slash.
fn groups(timed: &[Timed]) -> String {
    let mut groups: Vec<(&str, Vec<&Figures>)> = Vec::new();
    for &(id, figures) in timed {
        let Some((name, _)) = id.split_once('/') else { continue };
        match groups.iter_mut().find(|group| group.0 == name) {
            Some((_, members)) => members.push(figures),
            None => groups.push((name, vec![figures])),
        }
    }
    if !timed.is_empty() {
        groups.push(("overall", timed.iter().map(|&(_, figures)| figures).collect()));
    }
    let speeds = |heading: &str, speed: &dyn Fn(&Figures) -> Option<f64>| {
        Column::text(heading, groups.iter().map(|(_, members)| mean_and_worst(members, speed)))
    };
    let mut columns = vec![
        Column::text("group", groups.iter().map(|&(name, _)| name.into())),
        Column::numbers("cases", 0, groups.iter().map(|(_, members)| Some(members.len() as f64))),
        speeds("geometric mean (worst)", &|figures| Some(figures.speed())),
    ];
    columns.extend(peer_names(timed).map(|name| speeds(name, &|figures| figures.peer_speed(name))));
    columns.push(speeds("best of those", &Figures::best_peer_speed));
    render(&columns)
}

/// Says how many cases it covers, where that is not all.
fn mean_and_worst(members: &[&Figures], speed: &dyn Fn(&Figures) -> Option<f64>) -> String {
    let speeds: Vec<f64> = members.iter().filter_map(|figures| speed(figures)).collect();
    let Some(worst) = speeds.iter().copied().reduce(f64::min) else { return String::new() };
    let mean = (speeds.iter().map(|speed| speed.ln()).sum::<f64>() / speeds.len() as f64).exp();
    let coverage = if speeds.len() < members.len() { format!(" on {}", speeds.len()) } else { String::new() };
    format!("{mean:.3} ({worst:.3}){coverage}")
}
