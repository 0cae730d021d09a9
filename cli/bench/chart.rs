//! Speeds as an SVG chart: a bar for each case, and a dot for each other library.

use std::fs;
use std::path::Path;

use anyhow::Result;
use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::measure::{Row, Timed, peer_names, timed};

const WIDTH: i32 = 1000;
const ROW_HEIGHT: i32 = 18;
/// The title, the legend and the scale lie above the rows.
const TOP: i32 = 92;
/// The bars start at `LEFT`, after the ids, and end by `RIGHT`, before the figures.
const LEFT: i32 = 290;
const RIGHT: i32 = WIDTH - 70;

const BAR: RGBColor = RGBColor(158, 202, 235);
const GRID: RGBColor = RGBColor(225, 225, 225);
/// From Okabe and Ito's palette, which the colour-blind can tell apart.
const DOTS: [RGBColor; 6] = [
    RGBColor(230, 159, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 0, 0),
];

pub fn draw(path: &Path, device_name: &str, rows: &[Row]) -> Result<()> {
    let timed = timed(rows);
    let speeds =
        timed.iter().flat_map(|(_, figures)| figures.best_peer_speed().into_iter().chain([figures.speed()]));
    let (top_speed, bottom) = (speeds.fold(1.1, f64::max), TOP + ROW_HEIGHT * timed.len() as i32);
    let mut svg = String::new();
    let area = SVGBackend::with_string(&mut svg, (WIDTH as u32, bottom as u32 + 20)).into_drawing_area();
    Chart { area, top_speed, bottom }.draw(device_name, &timed)?;
    Ok(fs::write(path, svg)?)
}

struct Chart<'a> {
    area: DrawingArea<SVGBackend<'a>, Shift>,
    top_speed: f64,
    bottom: i32,
}

impl Chart<'_> {
    fn draw(self, device_name: &str, timed: &[Timed]) -> Result<()> {
        let peers: Vec<_> = peer_names(timed).zip(DOTS.into_iter().cycle()).collect();
        self.area.fill(&WHITE)?;
        self.text(&format!("Speed on {device_name} (1 is memcpy's)"), 22, HPos::Center, (WIDTH / 2, 22))?;
        self.legend(&peers)?;
        self.scale()?;
        for (&(id, figures), y) in timed.iter().zip((TOP + ROW_HEIGHT / 2..).step_by(ROW_HEIGHT as usize)) {
            self.text(id, 14, HPos::Right, (LEFT - 8, y))?;
            self.bar(LEFT, self.x(figures.speed()), y)?;
            self.text(&format!("{:.2}", figures.speed()), 14, HPos::Left, (RIGHT + 16, y))?;
            for &(name, colour) in &peers {
                if let Some(speed) = figures.peer_speed(name) {
                    self.dot(colour, (self.x(speed), y))?;
                }
            }
        }
        self.line(1.0, BLACK)?;
        Ok(self.area.present()?)
    }

    fn legend(&self, peers: &[(&str, RGBColor)]) -> Result<()> {
        let y = 52;
        self.bar(LEFT, LEFT + 20, y)?;
        self.text("hip-tensor", 14, HPos::Left, (LEFT + 26, y))?;
        for (&(name, colour), x) in peers.iter().zip((LEFT + 115..).step_by(85)) {
            self.dot(colour, (x, y))?;
            self.text(name, 14, HPos::Left, (x + 10, y))?;
        }
        Ok(())
    }

    fn scale(&self) -> Result<()> {
        let step = if self.top_speed <= 2.5 { 0.25 } else { (self.top_speed / 10.0).ceil() };
        for speed in (0..=(self.top_speed / step) as u32).map(|mark| f64::from(mark) * step) {
            self.line(speed, GRID)?;
            self.text(&speed.to_string(), 14, HPos::Center, (self.x(speed), TOP - 12))?;
        }
        Ok(())
    }

    fn x(&self, speed: f64) -> i32 {
        LEFT + (speed / self.top_speed * f64::from(RIGHT - LEFT)).round() as i32
    }

    fn bar(&self, from: i32, to: i32, y: i32) -> Result<()> {
        Ok(self.area.draw(&Rectangle::new([(from, y - 6), (to, y + 6)], BAR.filled()))?)
    }

    fn dot(&self, colour: RGBColor, centre: (i32, i32)) -> Result<()> {
        Ok(self.area.draw(&Circle::new(centre, 4, colour.filled()))?)
    }

    fn line(&self, speed: f64, colour: RGBColor) -> Result<()> {
        Ok(self.area.draw(&PathElement::new([(self.x(speed), TOP), (self.x(speed), self.bottom)], colour))?)
    }

    fn text(&self, text: &str, size: u32, alignment: HPos, at: (i32, i32)) -> Result<()> {
        let style = TextStyle::from(("sans-serif", size)).pos(Pos::new(alignment, VPos::Center));
        Ok(self.area.draw_text(text, &style, at)?)
    }
}
