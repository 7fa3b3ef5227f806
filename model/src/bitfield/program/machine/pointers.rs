//! Sums of pointers and relocated offsets.

use super::Machine;
use crate::bitfield::program::number::{Number, Origin};
use crate::bitfield::program::state::Value;

impl Machine<'_> {
    /// The pointer that a sum is, if it is worth knowing.
    pub(super) fn sum(&mut self, base: &Value, added: Number) -> Option<Value> {
        self.check_step(base, added);
        if let Origin::Offset { site, .. } = added.origin {
            self.check_root(base, site);
        }
        let constant = added.value().map(|added| added as i64);
        let plus = |offset: i64| constant.map(|added| offset.wrapping_add(added));
        let is_pointer = base.number().value().is_none();
        match (base, added.origin) {
            (&Value::Stack { frame, offset }, _) => {
                Some(plus(offset).map_or(Value::Address, |offset| Value::Stack { frame, offset }))
            }
            (&Value::Area { area, offset }, _) => {
                Some(plus(offset).map_or(Value::Address, |offset| Value::Area { area, offset }))
            }
            (&Value::Field { site, .. } | &Value::Element { site }, origin)
                if self.has_stale_elements(site)
                    && origin != Origin::Plain
                    && !self.is_watched(origin) =>
            {
                Some(Value::Element { site })
            }
            (_, Origin::Offset { site, start }) if is_pointer => Some(Value::Field {
                site,
                displacement: plus(-i64::from(start)),
            }),
            (_, Origin::ElementOffset(site)) if is_pointer => Some(Value::Element { site }),
            // It now points to another field, which needs no watching.
            (Value::Field { .. }, Origin::OtherOffset | Origin::OtherRelocation) => {
                Some(Value::UNKNOWN)
            }
            (&Value::Field { site, displacement }, _) => Some(Value::Field {
                site,
                displacement: displacement.and_then(plus),
            }),
            (Value::Address | Value::Element { .. }, _) => Some(base.clone()),
            _ => None,
        }
    }

    /// A compiler may add up the offsets of nested members before it adds them to a pointer.
    pub(super) fn origin_of_offsets(&self, left: Number, right: Number) -> Option<Origin> {
        let is_offset = |number: Number| {
            matches!(
                number.origin,
                Origin::Offset { .. } | Origin::ElementOffset(_) | Origin::OtherOffset
            )
        };
        // With a size that the loader gives, the program finds its own way from the field.
        if (is_offset(left) || is_offset(right))
            && [left.origin, right.origin].contains(&Origin::OtherRelocation)
        {
            return Some(Origin::OtherRelocation);
        }
        if !is_offset(left) || !is_offset(right) {
            return None;
        }
        let mut origin = Origin::OtherOffset;
        for [own, other] in [[left, right], [right, left]] {
            match own.origin {
                Origin::Offset { site, start }
                    if self.is_watched(own.origin) && !self.world.sites[&site].has_parts =>
                {
                    let start = start.wrapping_add(other.value()? as i32);
                    return Some(Origin::Offset { site, start });
                }
                Origin::Offset { site, .. } | Origin::ElementOffset(site)
                    if self.has_stale_elements(site) =>
                {
                    origin = Origin::ElementOffset(site);
                }
                _ => {}
            }
        }
        Some(origin)
    }

    fn has_stale_elements(&self, site: usize) -> bool {
        self.world.sites[&site].stale_element_size.is_some()
    }

    fn is_watched(&self, origin: Origin) -> bool {
        matches!(origin, Origin::Offset { site, .. } if self.world.sites[&site].shapes.is_some())
    }
}
