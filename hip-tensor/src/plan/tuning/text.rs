//! A tuning as lines of `name = value`, which is how a table that was fitted to a card is kept.

use super::{Habits, Tuning};

impl Tuning {
    pub fn to_text(mut self) -> String {
        let (name, units, wave, cache) = (self.name, self.units.count, self.wave, self.cache_bytes >> 20);
        let mut head =
            format!("family = {name}\nunits = {units}\nwave = {wave}\ncache_megabytes = {cache}\n");
        let Habits { non_temporal, dies, crowding_stride } = self.habits;
        head.extend(non_temporal.map(|is_on| format!("non_temporal = {}\n", u8::from(is_on))));
        head += &format!("dies = {dies}\ncrowding_stride = {crowding_stride}\n");
        self.numbers().fold(head, |text, (name, value)| text + &format!("{name} = {value}\n"))
    }

    /// The first line names a family, and the rest change its numbers. `#` starts a comment.
    pub fn from_text(text: &str) -> Result<Self, String> {
        let lines = text.trim_start_matches('\u{feff}').lines().filter_map(|line| line.split('#').next());
        let mut settings = lines.filter(|line| !line.trim().is_empty()).map(|line| {
            let (name, value) = line.split_once('=').unwrap_or((line, ""));
            (name.trim(), value.trim())
        });
        let family =
            settings.next().filter(|(name, _)| *name == "family").and_then(|(_, name)| Self::named(name));
        let mut tuning = family.ok_or("its first line must name a family, as in `family = cdna`")?;
        for (name, text) in settings {
            let wrong = |wanted| format!("`{name}` must be {wanted}, not `{text}`");
            match (name, text.parse::<f32>()) {
                ("units", Ok(count @ 1.0..=4096.0)) => tuning.units.count = count as usize,
                ("cache_megabytes", Ok(size @ 1.0..=4096.0)) => tuning.cache_bytes = (size as usize) << 20,
                ("units" | "cache_megabytes", _) => return Err(wrong("from 1 to 4096")),
                ("wave", Ok(threads @ (32.0 | 64.0))) => tuning.wave = threads as usize,
                ("wave", _) => return Err(wrong("32 or 64")),
                ("non_temporal", Ok(is_on @ (0.0 | 1.0))) => tuning.habits.non_temporal = Some(is_on == 1.0),
                ("non_temporal", _) => return Err(wrong("0 or 1")),
                ("dies", Ok(count @ 1.0..=64.0)) => tuning.habits.dies = count as usize,
                ("dies", _) => return Err(wrong("from 1 to 64")),
                ("crowding_stride", Ok(bytes @ 0.0..=1e9)) => tuning.habits.crowding_stride = bytes as usize,
                ("crowding_stride", _) => return Err(wrong("from 0 to 1e9")),
                (_, Ok(value @ 0.0..=1e12)) => {
                    let number = tuning.numbers().find(|(known, _)| *known == name);
                    *number.ok_or_else(|| format!("the cost model has no `{name}`"))?.1 = value;
                }
                _ => return Err(wrong("a number from 0 to 1e12")),
            }
        }
        Ok(tuning)
    }

    fn numbers(&mut self) -> impl Iterator<Item = (&'static str, &mut f32)> {
        self.costs.named().chain(self.instructions.named())
    }
}
