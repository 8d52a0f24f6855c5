//! Draws figures over message size as an SVG file that needs nothing else.

use crate::base::units::Bytes;

const WIDTH: f64 = 800.0;
const LEFT: f64 = 76.0;
const RIGHT: f64 = 770.0;
const TOP: f64 = 88.0;
const PANEL_GAP: f64 = 24.0;
/// Okabe and Ito's palette, whose colours colour-blind readers can tell apart.
const COLOURS: [&str; 4] = ["#0072b2", "#d55e00", "#009e73", "#cc79a7"];

/// Panels, one above the other, that share an axis of sizes.
pub struct Plot {
    pub title: String,
    pub subtitle: String,
    pub panels: Vec<Panel>,
}

pub struct Panel {
    pub label: &'static str,
    pub height: f64,
    pub scale: Scale,
    /// The legend names the first panel's series. The Nth series has the same colour in every panel.
    pub series: Vec<Series>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scale {
    Logarithmic,
    /// Linear, with zero in the middle.
    Signed,
}

pub struct Series {
    pub name: String,
    /// Measurements are dots, and a model is a line.
    pub joined: bool,
    pub points: Vec<(u64, f64)>,
}

/// Zero has no logarithm, so size 0 is drawn at 0.5.
fn power_of(bytes: u64) -> f64 {
    (bytes as f64).max(0.5).log2()
}

fn extent(values: impl Iterator<Item = f64>) -> (f64, f64) {
    let finite = values.filter(|value| value.is_finite());
    finite.map(|value| (value, value)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).unwrap_or((0.0, 1.0))
}

fn text(x: f64, y: f64, attributes: &str, words: &str) -> String {
    let words = crate::base::quote::printable(words).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    let words = words.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    format!("<text x=\"{x:.1}\" y=\"{y:.1}\" {attributes}>{words}</text>\n")
}

fn rule((x1, y1): (f64, f64), (x2, y2): (f64, f64), colour: &str) -> String {
    format!("<path d=\"M{x1:.1} {y1:.1}L{x2:.1} {y2:.1}\" stroke=\"{colour}\"/>\n")
}

fn marks(joined: bool, colour: &str, places: &[(f64, f64)]) -> String {
    if joined {
        let points: String = places.iter().map(|(x, y)| format!("{x:.1},{y:.1} ")).collect();
        return format!("<polyline points=\"{points}\" fill=\"none\" stroke=\"{colour}\" stroke-width=\"2\"/>\n");
    }
    places.iter().map(|(x, y)| format!("<circle cx=\"{x:.1}\" cy=\"{y:.1}\" r=\"3.5\" fill=\"{colour}\"/>\n")).collect()
}

impl Plot {
    pub fn svg(&self) -> String {
        let points = self.panels.iter().flat_map(|panel| &panel.series).flat_map(|series| &series.points);
        let (low, high) = extent(points.map(|(bytes, _)| power_of(*bytes)));
        let (low, high) = (low.floor(), high.ceil());
        let x = |bytes| LEFT + (power_of(bytes) - low + 0.5) / (high - low + 1.0) * (RIGHT - LEFT);
        let step = ((high - low) / 12.0).ceil().max(1.0) as i32;
        let powers = (low as i32..=(high as i32).min(63)).filter(|power| *power >= 0 && power % step == 0);
        let ticks: Vec<u64> = (low < 0.0).then_some(0).into_iter().chain(powers.map(|power| 1 << power)).collect();

        let mut body = text(LEFT, 26.0, "font-size=\"16\" font-weight=\"bold\"", &self.title);
        body += &text(LEFT, 46.0, "", &self.subtitle);
        let mut at = LEFT;
        for (series, colour) in self.panels.iter().take(1).flat_map(|panel| &panel.series).zip(COLOURS.iter().cycle()) {
            let sample = if series.joined { &[(at, 70.0), (at + 20.0, 70.0)][..] } else { &[(at + 10.0, 70.0)] };
            body += &(marks(series.joined, colour, sample) + &text(at + 26.0, 74.0, "", &series.name));
            at += 50.0 + 7.0 * series.name.chars().count() as f64;
        }
        let mut top = TOP;
        for panel in &self.panels {
            body.extend(ticks.iter().map(|tick| rule((x(*tick), top), (x(*tick), top + panel.height), "#e4e4e4")));
            body += &panel.svg(top, &x);
            top += panel.height + PANEL_GAP;
        }
        let middle = "text-anchor=\"middle\"";
        body.extend(ticks.iter().map(|tick| text(x(*tick), top - 6.0, middle, &Bytes(*tick).to_string())));
        body += &text((LEFT + RIGHT) / 2.0, top + 16.0, middle, "message size (bytes)");
        let height = top + 30.0;
        format!(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{WIDTH}\" height=\"{height}\" viewBox=\"0 0 {WIDTH} {height}\" \
             font-family=\"sans-serif\" font-size=\"12\" fill=\"#222\">\n\
             <rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n{body}</svg>\n"
        )
    }
}

impl Panel {
    fn place(&self, value: f64) -> f64 {
        if self.scale == Scale::Logarithmic { value.log10() } else { value }
    }

    /// Round values that enclose the data, from the lowest up, with their labels.
    fn ticks(&self) -> Vec<(f64, String)> {
        let (low, high) = extent(self.series.iter().flat_map(|series| &series.points).map(|point| self.place(point.1)));
        let label = |value: f64, power: f64| format!("{value:.*}", (-power).max(0.0) as usize);
        if self.scale == Scale::Logarithmic {
            let powers = low.floor() as i32..=(high.ceil() as i32).max(low.floor() as i32 + 1);
            return powers.map(|power| (power.into(), label(10f64.powi(power), power.into()))).collect();
        }
        let reach = low.abs().max(high.abs()).max(1.0);
        let power = reach.log10().floor();
        let round = [1.0, 2.0, 5.0, 10.0].map(|digit| digit * 10f64.powf(power));
        let reach = round.into_iter().find(|round| *round >= reach).unwrap_or(reach);
        [-reach, 0.0, reach].map(|value| (value, label(value, power))).into()
    }

    fn svg(&self, top: f64, x: &dyn Fn(u64) -> f64) -> String {
        let ticks = self.ticks();
        let (low, high) = extent(ticks.iter().map(|tick| tick.0));
        let y = |place: f64| top + (high - place) / (high - low) * self.height;
        let mut body = String::new();
        for (place, label) in &ticks {
            let colour = if self.scale == Scale::Signed && *place == 0.0 { "#777" } else { "#e4e4e4" };
            body += &rule((LEFT, y(*place)), (RIGHT, y(*place)), colour);
            body += &text(LEFT - 8.0, y(*place) + 4.0, "text-anchor=\"end\"", label);
        }
        body += &text(-top - self.height / 2.0, 18.0, "text-anchor=\"middle\" transform=\"rotate(-90)\"", self.label);
        for (series, colour) in self.series.iter().zip(COLOURS.iter().cycle()) {
            let places = series.points.iter().map(|(bytes, value)| (x(*bytes), y(self.place(*value))));
            body += &marks(series.joined, colour, &places.filter(|place| place.1.is_finite()).collect::<Vec<_>>());
        }
        body
    }
}
