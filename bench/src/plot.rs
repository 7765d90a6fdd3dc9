//! Line plots and histograms, as SVG.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use plotters::coord::ranged1d::{KeyPointHint, NoDefaultFormatting, ValueFormatter};
use plotters::prelude::*;

const SIZE: (u32, u32) = (860, 440);
const LEGEND_WIDTH: u32 = 190;
const FONT: &str = "sans-serif";
/// A system has the same colour in every plot. These are Okabe and Ito's, which colour-blind readers can tell apart.
const SYSTEMS: [(&str, RGBColor); 7] = [
    ("vcast", RGBColor(0, 114, 178)),
    ("aeron", RGBColor(213, 94, 0)),
    ("aeron cluster", RGBColor(230, 159, 0)),
    ("jgroups", RGBColor(204, 121, 167)),
    ("corosync", RGBColor(0, 158, 115)),
    ("cyclone dds", RGBColor(86, 180, 233)),
    ("raw udp", RGBColor(0, 0, 0)),
];
/// Any other series takes the next of these.
const OTHERS: [RGBColor; 5] = [
    RGBColor(51, 34, 136),
    RGBColor(153, 153, 51),
    RGBColor(136, 34, 85),
    RGBColor(136, 136, 136),
    RGBColor(17, 119, 51),
];

pub struct Plot<'a> {
    pub title: &'a str,
    pub x: Axis<'a>,
    pub y: Axis<'a>,
}

#[derive(Clone, Copy)]
pub struct Axis<'a> {
    pub label: &'a str,
    pub scale: Scale,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Scale {
    /// Includes zero.
    Linear,
    /// Marked at powers of ten. Both logarithmic scales leave out points that are not positive.
    Log10,
    /// Marked at powers of two, for bytes and members.
    Log2,
}

pub struct Series {
    pub name: String,
    pub points: Vec<(f64, f64)>,
}

impl Plot<'_> {
    /// Draws each series as a line through its points.
    pub fn lines(&self, series: &[Series], path: &Path) -> Result<()> {
        self.draw(series, false, path)
    }

    /// Draws each point as a bar, with the series side by side. Their x are evenly spaced, on a linear scale.
    pub fn histogram(&self, series: &[Series], path: &Path) -> Result<()> {
        self.draw(series, true, path)
    }

    fn draw(&self, series: &[Series], bars: bool, path: &Path) -> Result<()> {
        let shown = |&(x, y): &(f64, f64)| self.x.scale.shows(x) && self.y.scale.shows(y);
        let all = || series.iter().flat_map(|series| &series.points).copied().filter(shown);
        ensure!(all().next().is_some(), "there is nothing to plot in {}", path.display());
        let gaps = series.iter().flat_map(|series| series.points.windows(2)).map(|pair| (pair[1].0 - pair[0].0).abs());
        let bin = if bars { gaps.reduce(f64::min).unwrap_or(1.0) } else { 0.0 };
        let x = Span::around(self.x.scale, all().flat_map(|(x, _)| [x - bin / 2.0, x + bin / 2.0]));
        let y = Span::around(self.y.scale, all().map(|(_, y)| y));
        let floor = y.low;

        let page = SVGBackend::new(path, SIZE).into_drawing_area();
        page.fill(&WHITE)?;
        let (area, legend) = page.split_horizontally(SIZE.0 - LEGEND_WIDTH);
        let mut builder = ChartBuilder::on(&area);
        builder.caption(self.title, (FONT, 20)).margin(14).x_label_area_size(46).y_label_area_size(66);
        let mut chart = builder.build_cartesian_2d(x, y)?;
        let mut mesh = chart.configure_mesh();
        mesh.x_desc(self.x.label).y_desc(self.y.label).label_style((FONT, 16));
        mesh.light_line_style(TRANSPARENT).bold_line_style(BLACK.mix(0.12)).draw()?;

        for (index, (Series { name, points }, colour)) in series.iter().zip(colours(series)).enumerate() {
            let points = points.iter().copied().filter(shown);
            if bars {
                let width = 0.9 * bin / series.len() as f64;
                let left = index as f64 * width - 0.45 * bin;
                let bar = |(x, y)| Rectangle::new([(x + left, floor), (x + left + width, y)], colour.filled());
                chart.draw_series(points.map(bar))?;
            } else {
                chart.draw_series(LineSeries::new(points, colour.filled().stroke_width(2)).point_size(3))?;
            }
            let top = 50 + 24 * index as i32;
            legend.draw(&Rectangle::new([(0, top), (12, top + 12)], colour.filled()))?;
            legend.draw(&Text::new(name.as_str(), (18, top), (FONT, 16)))?;
        }
        page.present().with_context(|| format!("cannot write {}", path.display()))
    }
}

fn colours(series: &[Series]) -> Vec<RGBColor> {
    let mut others = OTHERS.into_iter().cycle();
    let colour = |series: &Series| {
        let name = series.name.to_lowercase().replace('-', " ");
        let own = SYSTEMS.iter().find(|(system, _)| *system == name).map(|&(_, colour)| colour);
        own.or_else(|| others.next())
    };
    series.iter().filter_map(colour).collect()
}

impl Scale {
    fn shows(self, value: f64) -> bool {
        self.place(value).is_finite()
    }

    fn place(self, value: f64) -> f64 {
        match self {
            Self::Linear => value,
            Self::Log10 => value.log10(),
            Self::Log2 => value.log2(),
        }
    }

    fn value(self, place: f64) -> f64 {
        match self {
            Self::Linear => place,
            Self::Log10 => 10f64.powf(place),
            Self::Log2 => place.exp2(),
        }
    }
}

/// An axis whose scale is chosen at run time; plotters has a type for each.
struct Span {
    scale: Scale,
    low: f64,
    high: f64,
}

impl Span {
    fn around(scale: Scale, values: impl Iterator<Item = f64>) -> Self {
        let places = values.map(|value| scale.place(value));
        let (low, high) = places.fold((f64::MAX, f64::MIN), |(low, high), place| (low.min(place), high.max(place)));
        let (low, high) = match scale {
            Scale::Linear => (low.min(0.0), if high > 0.0 { high * 1.03 } else { 1.0 }),
            _ => (low.floor(), high.ceil().max(low.floor() + 1.0)),
        };
        Self { scale, low: scale.value(low), high: scale.value(high) }
    }

    fn places(&self) -> (f64, f64) {
        (self.scale.place(self.low), self.scale.place(self.high))
    }
}

impl Ranged for Span {
    type FormatOption = NoDefaultFormatting;
    type ValueType = f64;

    fn map(&self, value: &f64, (first, last): (i32, i32)) -> i32 {
        let (low, high) = self.places();
        first + (f64::from(last - first) * (self.scale.place(*value) - low) / (high - low)).round() as i32
    }

    fn key_points<Hint: KeyPointHint>(&self, hint: Hint) -> Vec<f64> {
        if self.scale == Scale::Linear {
            return plotters::coord::types::RangedCoordf64::from(self.range()).key_points(hint);
        }
        let (low, high) = self.places();
        let powers = low.round() as i32..=high.round() as i32;
        let step = powers.clone().count().div_ceil(10);
        powers.step_by(step).map(|power| self.scale.value(power.into())).collect()
    }

    fn range(&self) -> std::ops::Range<f64> {
        self.low..self.high
    }
}

impl ValueFormatter<f64> for Span {
    fn format_ext(&self, value: &f64) -> String {
        let units = match self.scale {
            Scale::Log2 => [(1_073_741_824.0, " Gi"), (1_048_576.0, " Mi"), (1024.0, " Ki")],
            _ => [(1e9, " G"), (1e6, " M"), (1e3, " k")],
        };
        let (size, unit) = units.into_iter().find(|&(size, _)| value.abs() >= size).unwrap_or((1.0, ""));
        format!("{}{unit}", (value / size * 1e6).round() / 1e6)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_system_keeps_its_colour_whatever_else_is_drawn() {
        let of = |names: [&str; 3]| colours(&names.map(|name| Series { name: name.into(), points: Vec::new() }));
        let (first, second) = (of(["vcast", "aeron-cluster", "inline"]), of(["inline", "Aeron Cluster", "vcast"]));
        assert_eq!([first[0], first[1]], [second[2], second[1]]);
        assert!(first[0] != first[1] && first[0] != second[0]);
    }

    #[test]
    fn axes_are_marked_and_names_stay_text() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let series = [Series { name: "<b>".into(), points: vec![(0.0, 0.0), (64.0, 2e6), (1024.0, 3e4)] }];
        let plot = |x, y| Plot { title: "t", x: Axis { label: "x", scale: x }, y: Axis { label: "y", scale: y } };
        plot(Scale::Log2, Scale::Log10).lines(&series, file.path()).unwrap();
        let svg = std::fs::read_to_string(file.path()).unwrap();
        assert!(["1 Ki", "10 M", "&lt;b&gt;"].iter().all(|text| svg.contains(text)), "{svg}");
        plot(Scale::Linear, Scale::Linear).histogram(&series, file.path()).unwrap();
        assert!(std::fs::read_to_string(file.path()).unwrap().contains("1.2 M"));
        assert!(plot(Scale::Linear, Scale::Linear).lines(&[], file.path()).is_err());
    }
}
