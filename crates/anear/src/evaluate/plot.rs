//! A report as a plot of speed against recall.

use plotters::prelude::*;

use super::Report;
use super::report::shown;
use crate::{Error, Result};

const WIDTH: u32 = 760;
const CHART_HEIGHT: u32 = 440;
const LEGEND_LINE: u32 = 20;
const FONT: (&str, u32) = ("sans-serif", 16);
/// Okabe and Ito's, which people with colour blindness tell apart, and three more.
const COLOURS: [u32; 10] =
    [0x0072b2, 0xd55e00, 0x009e73, 0xcc79a7, 0xe69f00, 0x56b4e9, 0x000000, 0x882255, 0x999933, 0x888888];

impl Report {
    /// An SVG document with a line for each index.
    pub fn svg(&self) -> Result<String> {
        let mut svg = String::new();
        self.draw(&mut svg).map_err(|cause| Error::Invalid(format!("the plot cannot be drawn: {cause}")))?;
        Ok(svg)
    }

    fn draw(&self, svg: &mut String) -> Result<(), Box<dyn std::error::Error>> {
        let page = SVGBackend::with_string(
            svg,
            (WIDTH, CHART_HEIGHT + LEGEND_LINE * (self.indexes().count() as u32 + 1)),
        )
        .into_drawing_area();
        page.fill(&WHITE)?;
        let ((top, legend), speeds) = (
            page.split_vertically(CHART_HEIGHT),
            self.measurements.iter().map(|each| each.queries_per_second),
        );
        let recalls = self.measurements.iter().map(|each| each.recall).fold(0.99, f64::min) - 0.005..1.002;
        let speeds = speeds.clone().fold(f64::MAX, f64::min) / 2.0..speeds.fold(1.0, f64::max) * 2.0;
        let mut chart = ChartBuilder::on(&top)
            .margin(16)
            .x_label_area_size(44)
            .y_label_area_size(84)
            .build_cartesian_2d(recalls, speeds.log_scale())?;
        let mut mesh = chart.configure_mesh();
        mesh.x_desc(format!("recall@{}", self.k))
            .y_desc("queries per second")
            .label_style(FONT)
            .axis_desc_style(FONT);
        mesh.x_max_light_lines(0).y_label_formatter(&|speed| format!("{speed:.0}")).draw()?;
        for (at, measurements) in self.indexes().enumerate() {
            let [_, red, green, blue] = COLOURS[at % COLOURS.len()].to_be_bytes();
            let (style, line) =
                (RGBColor(red, green, blue).filled().stroke_width(2), (at as u32 * LEGEND_LINE + 12) as i32);
            let mut points: Vec<_> = measurements.iter().collect();
            points.sort_by(|a, b| a.effort.total_cmp(&b.effort));
            chart.draw_series(
                LineSeries::new(points.iter().map(|each| (each.recall, each.queries_per_second)), style)
                    .point_size(3),
            )?;
            legend.draw(&Circle::new((24, line), 5, style))?;
            legend.draw(&Text::new(shown(&measurements[0].index), (38, line - 6), FONT))?;
        }
        Ok(page.present()?)
    }
}
