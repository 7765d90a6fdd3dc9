//! A picture of all trials: one row for each set of settings, best first, and a dot for each run.

use anyhow::Result;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::search::median;
use super::settings::Settings;
use super::{Goal, Run};

const ROW: u32 = 24;
const LABELS: u32 = 520;
const GREY: RGBColor = RGBColor(190, 196, 204);
const BLUE: RGBColor = RGBColor(110, 160, 220);
const GREEN: RGBColor = RGBColor(90, 180, 120);
const AMBER: RGBColor = RGBColor(230, 170, 80);

pub fn draw(title: &str, goal: Goal, runs: &[Run], [start, defaults, chosen]: [Settings; 3]) -> Result<String> {
    let figures = |of: Settings| runs.iter().filter(move |run| run.settings == of).map(|run| run.figure);
    let mut rows: Vec<Run> = Vec::new();
    for run in runs {
        if rows.iter().all(|row| row.settings != run.settings) {
            rows.push(Run { settings: run.settings, figure: median(figures(run.settings)) });
        }
    }
    rows.sort_by(|a, b| goal.score(a.figure).total_cmp(&goal.score(b.figure)));
    // One wild run must not flatten the rest.
    let widest = rows.iter().map(|row| row.figure).fold(1.0, f64::max);
    let edge = 1.05 * runs.iter().map(|run| run.figure).fold(widest, f64::max).min(2.0 * widest);

    let mut svg = String::new();
    let root = SVGBackend::with_string(&mut svg, (LABELS + 520, 100 + ROW * rows.len() as u32)).into_drawing_area();
    root.fill(&WHITE)?;
    let mut chart = ChartBuilder::on(&root)
        .caption(title, ("sans-serif", 16))
        .margin(12)
        .margin_left(LABELS)
        .margin_right(32)
        .x_label_area_size(44)
        .build_cartesian_2d(0.0..edge, 0.0..rows.len() as f64)?;
    chart
        .configure_mesh()
        .disable_y_mesh()
        .light_line_style(TRANSPARENT)
        .x_labels(6)
        .x_label_formatter(&|&figure| goal.show(figure))
        .x_desc(format!("{}; bars are medians, dots are runs", goal.axis()))
        .label_style(("sans-serif", 14))
        .draw()?;
    for (row, &Run { settings, figure: middle }) in rows.iter().enumerate() {
        let y = row as f64 + 0.5;
        let roles = [(chosen, GREEN, " (chosen)"), (defaults, BLUE, ""), (start, AMBER, " (start)")];
        let (_, colour, role) = roles.into_iter().find(|role| role.0 == settings).unwrap_or((settings, GREY, ""));
        chart.draw_series([Rectangle::new([(0.0, y - 0.38), (middle, y + 0.38)], colour.filled())])?;
        chart.draw_series(figures(settings).map(|x| Circle::new((x.min(edge), y), 2, BLACK.mix(0.6).filled())))?;
        let (left, height) = chart.backend_coord(&(0.0, y));
        let style = TextStyle::from(("sans-serif", 14)).pos(Pos::new(HPos::Right, VPos::Center));
        root.draw_text(&format!("{settings}{role}"), &style, (left - 8, height))?;
    }
    root.present()?;
    drop((chart, root));
    Ok(svg)
}
