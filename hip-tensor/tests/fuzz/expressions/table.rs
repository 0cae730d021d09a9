//! The reference for expressions. It gives each function its type by the manual's rules, and applies it to whole
//! tables of values, one function after another.

use std::cmp::Ordering::{Equal, Greater, Less};

use hip_tensor::DType::{self, Bool, F32, F64, I32, I64, U64};

use super::known::{self, Known, Rule};
use crate::maths::FUNCTIONS;
use crate::reference::Value;

/// The elements of an expression's shape as a table. Each row is what one reduction combines; with no reduction,
/// each element is a row.
#[derive(Clone, Copy, Default)]
pub struct Table {
    pub rows: usize,
    pub row_len: usize,
    /// The levels of a pairwise sum of a row.
    pub levels: u32,
}

/// What one node of an expression is, throughout a [`Table`].
#[derive(Clone)]
pub struct Values {
    /// One of the six types that values have.
    pub dtype: DType,
    pub extent: Extent,
    pub items: Vec<Known>,
}

/// How many items there are.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Extent {
    /// One, which takes its type from its use.
    Literal,
    /// One for each row.
    Rows,
    /// One for each element, row by row.
    Elements,
}

/// The type that an element is read as.
pub fn read_as(dtype: DType) -> DType {
    match dtype {
        Bool | I64 | U64 | F64 => dtype,
        DType::U32 => I64,
        _ if dtype.is_float() => F32,
        _ => I32,
    }
}

fn real(dtype: DType) -> DType {
    if dtype == F64 { F64 } else { F32 }
}

impl Values {
    pub fn literal(value: Value) -> Self {
        let dtype = match value {
            Value::Whole(x) if i32::try_from(x).is_ok() => I32,
            Value::Whole(_) => I64,
            Value::Real(_) => F32,
        };
        Self { dtype, extent: Extent::Literal, items: vec![Known::Exactly(value)] }
    }

    /// What `to` gives.
    pub fn cast(&self, to: DType) -> Self {
        let is_unchanged = to == self.dtype && self.extent != Extent::Literal;
        let items = self.items.iter().map(|&x| if is_unchanged { x } else { x.cast(to) }).collect();
        Self { dtype: read_as(to), extent: self.extent, items }
    }

    /// See [`Known::loosened`].
    fn loosened(mut self, epsilons: f64) -> Self {
        self.items.iter_mut().for_each(|x| *x = x.loosened(self.dtype, epsilons));
        self
    }

    /// Whether it may be an operand that is computed in `dtype`.
    fn suits(&self, dtype: DType) -> bool {
        match (self.extent, self.items.first()) {
            (Extent::Literal, Some(&Known::Exactly(value))) => {
                dtype.is_float() || Known::Exactly(value).cast(dtype).allows(value)
            }
            _ => dtype != U64 || matches!(self.dtype, U64 | Bool),
        }
    }
}

/// The type in which two operands meet, unless they are refused.
fn meet(a: &Values, b: &Values) -> Option<DType> {
    let dtype = match (a.extent == Extent::Literal, b.extent == Extent::Literal) {
        (true, false) if a.dtype != F32 && b.dtype != Bool => b.dtype,
        (false, true) if b.dtype != F32 && a.dtype != Bool => a.dtype,
        _ => {
            [F64, F32, U64, I64, I32, Bool].into_iter().find(|&dtype| dtype == a.dtype || dtype == b.dtype)?
        }
    };
    (a.suits(dtype) && b.suits(dtype)).then_some(dtype)
}

impl Table {
    pub fn at(&self, values: &Values, row: usize, place: usize) -> Known {
        values.items[match values.extent {
            Extent::Literal => 0,
            Extent::Rows => row,
            Extent::Elements => row * self.row_len + place,
        }]
    }

    /// Takes the item for each row and place in it.
    pub fn values(&self, dtype: DType, extent: Extent, item: impl Fn(usize, usize) -> Known) -> Values {
        let (extent, places) =
            if extent == Extent::Elements { (extent, self.row_len) } else { (Extent::Rows, 1) };
        let mut items = Vec::with_capacity(self.rows * places);
        (0..self.rows).for_each(|row| items.extend((0..places).map(|place| item(row, place))));
        Values { dtype, extent, items }
    }

    /// Any function by its name; `None` if the rules refuse the operands' types.
    pub fn call(&self, name: &str, operands: &[&Values]) -> Option<Values> {
        let call = |name, operands: &[&Values]| self.call(name, operands);
        let (x, number) = (operands[0], |x| Values::literal(Value::Real(x)));
        let float = || x.cast(real(x.dtype));
        let centred = || call("sub", &[x, &call("mean", &[x])?]);
        let mean_square = |x: &Values| call("mean", &[&call("mul", &[x, x])?]);
        // Of nothing, the maximum here is minus infinity.
        let peak = || self.reduce("max", &float());
        let shifted = || call("sub", &[&float(), &peak()?]);
        let log_total = || call("log", &[&call("sum", &[&call("exp", &[&shifted()?])?])?]);
        match (name, &operands[1..]) {
            ("relu", _) => call("maximum", &[x, &Values::literal(Value::Whole(0))]),
            ("clamp", [low, high]) => call("minimum", &[&call("maximum", &[x, low])?, high]),
            ("where", [then, otherwise]) => self.choose(x, then, otherwise),
            ("is_nan", _) => call("ne", &[x, x]),
            ("is_inf", _) => call("eq", &[&call("abs", &[&float()])?, &number(f64::INFINITY)]),
            ("any", _) => call("max", &[&x.cast(Bool)]),
            ("all", _) => call("min", &[&x.cast(Bool)]),
            ("sum" | "prod" | "max" | "min" | "argmax" | "argmin", _) => self.reduce(name, x),
            ("mean", _) => call("div", &[&call("sum", &[&float()])?, &number(self.row_len as f64)]),
            // A long row's may come from its mean square, which is a little less accurate.
            ("var", _) => Some(mean_square(&centred()?)?.loosened(f64::from(self.levels) + 4.0)),
            ("logsumexp", _) => {
                let peak = peak()?;
                call("where", &[&call("is_inf", &[&peak])?, &peak, &call("add", &[&log_total()?, &peak])?])
            }
            // These have elements only if the operand is broadcast along the empty rows, which means nothing.
            ("softmax" | "log_softmax", _) if self.row_len == 0 => {
                Some(self.values(real(x.dtype), x.extent, |_, _| Known::Unknown))
            }
            ("softmax", _) => {
                let exponentials = call("exp", &[&shifted()?])?;
                call("div", &[&exponentials, &call("sum", &[&exponentials])?])
            }
            ("log_softmax", _) => call("sub", &[&shifted()?, &log_total()?]),
            ("rms_norm", [gain, eps]) => {
                let scale = call("rsqrt", &[&call("add", &[&mean_square(&float())?, eps])?])?;
                call("mul", &[&call("mul", &[x, &scale])?, gain])
            }
            ("layer_norm", [gain, bias, eps]) => {
                call("add", &[&call("rms_norm", &[&centred()?, gain, eps])?, bias])
            }
            (_, [y]) => self.elementwise(name, x, y),
            _ => self.elementwise(name, x, x),
        }
    }

    fn elementwise(&self, name: &str, a: &Values, b: &Values) -> Option<Values> {
        let met = meet(a, b)?;
        let compared = |holds| (met, Bool, known::comparison(holds));
        let (dtype, result, rule): (_, _, Rule) = match name {
            "eq" => compared(|order| order == Some(Equal)),
            "ne" => compared(|order| order != Some(Equal)),
            "lt" => compared(|order| order == Some(Less)),
            "gt" => compared(|order| order == Some(Greater)),
            "le" => compared(|order| matches!(order, Some(Less | Equal))),
            "ge" => compared(|order| matches!(order, Some(Greater | Equal))),
            "sqrt" | "recip" => (real(met), real(met), known::of_floats(name, real(met))?),
            _ => match FUNCTIONS.iter().find(|function| function.name == name) {
                Some(function) => (real(met), real(met), known::approximate(function, real(met))),
                None => (met, met, exact_rule(name, met)?),
            },
        };
        let (a, b) = (a.cast(dtype), b.cast(dtype));
        let item = |row, place| rule(self.at(&a, row, place), self.at(&b, row, place));
        Some(self.values(result, a.extent.max(b.extent), item))
    }

    fn choose(&self, condition: &Values, then: &Values, otherwise: &Values) -> Option<Values> {
        let dtype = meet(then, otherwise)?;
        let (condition, then, otherwise) = (condition.cast(Bool), then.cast(dtype), otherwise.cast(dtype));
        let item = |row, place| match self.at(&condition, row, place) {
            Known::Exactly(Value::Whole(0)) => self.at(&otherwise, row, place),
            Known::Exactly(_) => self.at(&then, row, place),
            _ => Known::Unknown,
        };
        Some(self.values(dtype, condition.extent.max(then.extent).max(otherwise.extent), item))
    }

    fn reduce(&self, name: &str, x: &Values) -> Option<Values> {
        let is_total = matches!(name, "sum" | "prod");
        let dtype = if is_total && matches!(x.dtype, Bool | I32) { I64 } else { x.dtype };
        // The function of two values, and the result for no values.
        let (pair, of_nothing) = match name {
            "sum" => ("add", 0.0),
            "prod" => ("mul", 1.0),
            "min" => ("minimum", f64::INFINITY),
            _ if dtype == Bool => ("maximum", 0.0),
            _ => ("maximum", f64::NEG_INFINITY),
        };
        let (rule, of_nothing) = (exact_rule(pair, dtype)?, Known::real(of_nothing).cast(dtype));
        let item = |row, _| {
            let row: Vec<_> = (0..self.row_len).map(|place| self.at(x, row, place)).collect();
            match name {
                "argmax" => known::first_extreme(&row, Greater),
                "argmin" => known::first_extreme(&row, Less),
                "sum" if dtype.is_float() => known::sum(&row, dtype, self.levels),
                "prod" if dtype.is_float() => known::product(&row, dtype),
                _ => row.into_iter().fold(of_nothing, &rule),
            }
        };
        Some(self.values(if name.starts_with("arg") { I64 } else { dtype }, Extent::Rows, item))
    }
}

fn exact_rule(name: &str, dtype: DType) -> Option<Rule> {
    if dtype.is_float() { known::of_floats(name, dtype) } else { known::of_integers(name, dtype) }
}
