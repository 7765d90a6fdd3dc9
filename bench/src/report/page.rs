//! The pages, whose marked regions the report rewrites. All other text is written by hand.

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::runs::Log;
use super::sections::{REGIONS, Region};
use super::sheet::{Drawing, Sheet};

const END: &str = "<!-- end of report -->";

pub struct Pages {
    root: PathBuf,
}

impl Pages {
    /// Fails unless the pages have every region, so that nobody learns of that only after the runs.
    pub fn open(root: &Path) -> Result<Self> {
        let pages = Self { root: root.to_owned() };
        for region in REGIONS {
            pages.find(region)?;
        }
        Ok(pages)
    }

    /// The text of a region's page, and what lies between the region's marks.
    fn find(&self, region: &Region) -> Result<(String, Range<usize>)> {
        let path = self.root.join(region.page());
        let text = fs::read_to_string(&path);
        let text = text.with_context(|| format!("cannot read {}; give the repository as --root", path.display()))?;
        let mark = format!("<!-- report: {} -->\n", region.name);
        let start = text.find(&mark).with_context(|| format!("{} lacks `{}`", path.display(), mark.trim()))?;
        let start = start + mark.len();
        // The next mark must be the end, or else the prose before a later region would be lost.
        let length = text[start..].find("<!--").filter(|&length| text[start + length..].starts_with(END));
        let length = length.with_context(|| format!("{} lacks `{END}` after `{}`", path.display(), mark.trim()))?;
        Ok((text, start..start + length))
    }

    /// Rewrites each region whose runs have all been made, and its plots. Fails afterwards if any run did.
    pub fn write(&self, log: &Log) -> Result<()> {
        let (mut failures, mut left) = (Vec::new(), Vec::new());
        for region in REGIONS {
            let mut sheet = Sheet::new(Some(log));
            let content = (region.write)(&mut sheet) + &notes(&sheet);
            failures.extend(sheet.failures());
            if !sheet.is_measured() {
                left.push(region.name);
                continue;
            }
            let (mut text, between) = self.find(region)?;
            text.replace_range(between, &format!("\n{content}\n"));
            fs::write(self.root.join(region.page()), text)?;
            for drawing in &sheet.drawings {
                self.draw(drawing)?;
            }
        }
        if !left.is_empty() {
            eprintln!("These regions lack runs, and are left as they were: {}", left.join(", "));
        }
        failures.sort();
        failures.dedup();
        ensure!(failures.is_empty(), "{} of the runs failed:\n{}", failures.len(), failures.join("\n"));
        Ok(())
    }

    fn draw(&self, Drawing { name, plot, series, bars }: &Drawing) -> Result<()> {
        let directory = self.root.join("docs/plots");
        fs::create_dir_all(&directory)?;
        let path = directory.join(format!("{name}.svg"));
        if series.iter().all(|series| series.points.is_empty()) {
            // All of the plot's runs have failed, and an earlier plot must not pass for theirs.
            return if path.exists() { Ok(fs::remove_file(path)?) } else { Ok(()) };
        }
        if *bars { plot.histogram(series, &path) } else { plot.lines(series, &path) }
    }
}

/// What a reader must know before trusting a region's figures.
fn notes(sheet: &Sheet<'_>) -> String {
    let mut notes = String::new();
    if let Some(rounds) = sheet.too_few_rounds() {
        notes += &format!("\n**Provisional:** some of this is from only {rounds} of {} rounds.\n", super::ROUNDS);
    }
    for failure in sheet.failures() {
        notes += &format!("\n**Left out:** {}\n", failure.replace('<', "&lt;"));
    }
    notes
}
