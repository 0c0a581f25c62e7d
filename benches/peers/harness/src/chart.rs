//! An SVG chart with a bar and a tick for each goal. Of pools that share a goal, it shows the slowest.

use std::path::Path;

use anyhow::{Result, ensure};
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use crate::goal::{Measured, Outcome};

const MET: RGBColor = RGBColor(0x00, 0x72, 0xb2);
const MISSED: RGBColor = RGBColor(0xe6, 0x9f, 0x00);
const CAPTION: &str = "Times as good as the best peer (blue: goal met, orange: missed, tick: the goal)";

/// Longer bars are cut short, so that those near their goals stay readable.
const LONGEST: f64 = 8.0;

struct Bar {
    label: String,
    ratio: f64,
    goal: f64,
    colour: RGBColor,
}

pub(crate) fn write(rows: &[Measured], path: &Path) -> Result<()> {
    let bars = bars(rows);
    ensure!(!bars.is_empty(), "no row has both one of our pools and its rival");
    let canvas = SVGBackend::new(path, (1100, 80 + 20 * bars.len() as u32)).into_drawing_area();
    canvas.fill(&WHITE)?;
    let mut chart = ChartBuilder::on(&canvas)
        .margin(10)
        .margin_top(40)
        .margin_left(680)
        .x_label_area_size(25)
        .build_cartesian_2d(0.0..LONGEST + 0.9, bars.len() as f64..0.0)?;
    chart
        .configure_mesh()
        .disable_y_mesh()
        .max_light_lines(0)
        .x_label_formatter(&|ratio| format!("{ratio}x"))
        .draw()?;

    let font = |side| TextStyle::from(("sans-serif", 15)).pos(Pos::new(side, VPos::Center));
    canvas.draw(&Text::new(CAPTION, (550, 20), font(HPos::Center)))?;
    let plot = chart.plotting_area();
    for (index, bar) in bars.into_iter().enumerate() {
        let (top, length, goal) = (index as f64, bar.ratio.min(LONGEST), bar.goal.min(LONGEST));
        let corners = [(0.0, top + 0.15), (length, top + 0.85)];
        plot.draw(&Rectangle::new(corners, bar.colour.filled()))?;
        let tick = [(goal, top + 0.05), (goal, top + 0.95)];
        plot.draw(&PathElement::new(tick, BLACK.stroke_width(2)))?;
        let after = (length.max(goal) + 0.1, top + 0.5);
        plot.draw(&Text::new(format!("{:.2}x", bar.ratio), after, font(HPos::Left)))?;
        let (x, y) = chart.backend_coord(&(0.0, top + 0.5));
        canvas.draw(&Text::new(bar.label, (x - 8, y), font(HPos::Right)))?;
    }
    Ok(canvas.present()?)
}

fn bars(rows: &[Measured]) -> Vec<Bar> {
    let verdicts = rows.iter().flat_map(Measured::verdicts);
    verdicts
        .filter_map(|verdict| {
            Some(Bar {
                label: format!("{} ({})", verdict.measured.title(), verdict.ours.pool),
                ratio: verdict.ratio()?,
                goal: verdict.target.ratio()?,
                colour: if verdict.outcome()? == Outcome::Missed { MISSED } else { MET },
            })
        })
        .collect()
}
