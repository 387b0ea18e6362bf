//! Parses what stands before a declaration's names: the type, its qualifiers and its attributes.

use super::parser::{Parsed, Parser, Unreadable};
use super::types::{AddressSpace, Qualified, Type, TypeId};
use crate::layout::{Layout, Scalar};
use std::sync::Arc;

/// Longer names of types and fields are cut, since each array type repeats its element's.
const LONGEST_NAME: usize = 128;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Attributes {
    pub typedef: bool,
    pub kernel: bool,
    pub packed: bool,
    /// The operand of `aligned`, which may itself be unknown.
    pub aligned: Option<Option<u64>>,
    /// The operands of `reqd_work_group_size`, likewise.
    pub group_size: Option<Option<[u64; 3]>>,
    /// An attribute that makes another type of this one, such as `ext_vector_type`.
    pub retypes: bool,
}

enum Word {
    Space(AddressSpace),
    Constant,
    Writable,
    Typedef,
    Kernel,
    /// A word whose operands follow in brackets.
    Attribute,
    Ignored,
}

fn qualifier(text: &[u8]) -> Option<Word> {
    let bare = text.strip_prefix(b"__").map_or(text, |rest| rest.strip_suffix(b"__").unwrap_or(rest));
    Some(match bare {
        b"global" => Word::Space(AddressSpace::Global),
        b"constant" => Word::Space(AddressSpace::Constant),
        b"local" => Word::Space(AddressSpace::Local),
        b"private" | b"generic" => Word::Space(AddressSpace::Private),
        b"const" | b"read_only" => Word::Constant,
        b"write_only" | b"read_write" => Word::Writable,
        b"typedef" => Word::Typedef,
        b"kernel" => Word::Kernel,
        b"volatile" | b"restrict" | b"static" | b"extern" | b"inline" | b"register" => Word::Ignored,
        _ if matches!(text, b"__extension__" | b"__forceinline" | b"__always_inline") => Word::Ignored,
        _ if matches!(text, b"__attribute__" | b"__attribute" | b"_Pragma") => Word::Attribute,
        _ => return None,
    })
}

impl Parser<'_> {
    /// Whether the token `ahead` places on can only begin a type.
    pub fn starts_type(&self, ahead: usize) -> bool {
        let text = self.peek_at(ahead);
        self.name_at(ahead).filter(|name| !self.visible.contains_key(name)).is_some_and(|name| {
            matches!(text, b"struct" | b"union" | b"enum" | b"signed" | b"unsigned" | b"typeof" | b"__typeof__")
                || qualifier(text).is_some()
                || self.types.built_in(text).is_some()
                || self.types.typedefs.contains_key(&name)
        })
    }

    /// A type in brackets, as in a cast.
    pub fn bracketed_type(&mut self) -> Parsed<TypeId> {
        self.expect(b"(")?;
        let (base, attributes) = self.specifiers()?;
        let id = self.declarator(base, attributes)?.of.id;
        self.expect(b")")?;
        Ok(id)
    }

    /// Applies the qualifiers and attributes that come next.
    pub fn qualifiers(&mut self, of: &mut Qualified, attributes: &mut Attributes) -> Parsed<()> {
        while let Some(word) = qualifier(self.peek()) {
            self.advance()?;
            match word {
                Word::Space(space) => of.space = space,
                Word::Constant => of.constant = true,
                Word::Writable => of.writable = true,
                Word::Typedef => attributes.typedef = true,
                Word::Kernel => attributes.kernel = true,
                Word::Attribute => self.attribute_operands(attributes)?,
                Word::Ignored => {}
            }
        }
        Ok(())
    }

    /// Applies the attributes that come next.
    pub fn attributes(&mut self, attributes: &mut Attributes) -> Parsed<()> {
        while let Some(Word::Attribute) = qualifier(self.peek()) {
            self.advance()?;
            self.attribute_operands(attributes)?;
        }
        Ok(())
    }

    pub fn specifiers(&mut self) -> Parsed<(Qualified, Attributes)> {
        self.descend()?;
        let (mut of, mut attributes) = (Qualified::default(), Attributes::default());
        let (mut id, mut unsigned, mut integer, mut pipe) = (None, false, None, false);
        loop {
            self.qualifiers(&mut of, &mut attributes)?;
            let Some(name) = self.name_at(0).filter(|_| id.is_none()) else { break };
            let text = self.peek();
            match text {
                b"struct" | b"union" | b"enum" => {
                    id = Some(if text == b"enum" { self.enumeration()? } else { self.record()? });
                    continue;
                }
                b"typeof" | b"__typeof__" => {
                    self.advance()?;
                    id = Some(TypeId::UNKNOWN);
                }
                b"pipe" if integer.is_none() && self.starts_type(1) => pipe = true,
                b"signed" | b"unsigned" | b"int" => {
                    unsigned |= text == b"unsigned";
                    integer.get_or_insert([Scalar::Int, Scalar::UInt]);
                }
                b"char" => integer = Some([Scalar::Char, Scalar::UChar]),
                b"short" => integer = Some([Scalar::Short, Scalar::UShort]),
                // Compilers disagree on the size of `long long`.
                b"long" if self.peek_at(1) == b"long" => {
                    while matches!(self.peek_at(1), b"long" | b"int" | b"unsigned") {
                        self.advance()?;
                    }
                    id = Some(TypeId::UNKNOWN);
                }
                b"long" => integer = Some([Scalar::Long, Scalar::ULong]),
                _ if integer.is_some() => break,
                _ => {
                    let named = self.types.typedefs.get(&name).copied().unwrap_or_else(|| {
                        let id = self.types.id(self.types.built_in(text).unwrap_or(Type::Unknown));
                        Qualified { id, ..of }
                    });
                    let space = if of.space == AddressSpace::Private { named.space } else { of.space };
                    let (constant, writable) = (of.constant | named.constant, of.writable | named.writable);
                    of = Qualified { space, constant, writable, ..named };
                    id = Some(named.id);
                }
            }
            self.skip()?;
        }
        let integer = integer.map(|pair| self.types.id(Type::Number(pair[usize::from(unsigned)], 1)));
        of.id = if pipe { self.types.id(Type::Pipe) } else { id.or(integer).ok_or(Unreadable)? };
        self.ascend();
        Ok((of, attributes))
    }

    fn attribute_operands(&mut self, attributes: &mut Attributes) -> Parsed<()> {
        if self.peek_at(1) != b"(" {
            return self.skip();
        }
        self.expect(b"(")?;
        self.expect(b"(")?;
        while !self.eat(b")") {
            let name = self.peek();
            self.advance()?;
            let mut operands = Vec::new();
            let name = name.strip_prefix(b"__").and_then(|rest| rest.strip_suffix(b"__")).unwrap_or(name);
            if self.eat(b"(") {
                while operands.is_empty() || self.eat(b",") {
                    operands.push(self.constant()?.and_then(|value| u64::try_from(value).ok()));
                }
                self.expect(b")")?;
            }
            match (name, &operands[..]) {
                (b"packed", _) => attributes.packed = true,
                (b"aligned", [Some(align)]) if align.is_power_of_two() => attributes.aligned = Some(Some(*align)),
                (b"aligned", _) => attributes.aligned = Some(None),
                (b"reqd_work_group_size", &[Some(x), Some(y), Some(z)]) => {
                    attributes.group_size = Some(Some([x, y, z]))
                }
                (b"reqd_work_group_size", _) => attributes.group_size = Some(None),
                (b"ext_vector_type" | b"vector_size" | b"mode", _) => attributes.retypes = true,
                _ => {}
            }
        }
        self.expect(b")")
    }

    fn enumeration(&mut self) -> Parsed<TypeId> {
        self.advance()?;
        let mut attributes = Attributes::default();
        self.attributes(&mut attributes)?;
        let tag = self.eat_name();
        let mut id = tag.and_then(|tag| self.types.tags.get(&tag).copied()).unwrap_or_default();
        if self.eat(b"{") {
            let (mut next, mut fits) = (Some(0), true);
            while let Some(name) = self.eat_name() {
                let value = if self.eat(b"=") { self.constant()? } else { next };
                self.types.constants.insert(name, value);
                self.tags_and_enumerators.push(name);
                fits &= value.is_none_or(|value| (i32::MIN.into()..=u32::MAX.into()).contains(&value));
                next = value.and_then(|value| value.checked_add(1));
                self.eat(b",");
            }
            self.expect(b"}")?;
            self.attributes(&mut attributes)?;
            id = self.types.id(if fits && !attributes.packed { Type::Number(Scalar::Int, 1) } else { Type::Unknown });
            self.types.tags.extend(tag.map(|tag| (tag, id)));
            self.tags_and_enumerators.extend(tag);
        }
        Ok(id)
    }

    /// The fields of an anonymous struct or union are reached as those of the record round it.
    fn adopt_fields(&mut self, outer: TypeId, inner: TypeId) -> Parsed<()> {
        self.spend(self.types.fields.len())?;
        let adopted = self.types.fields.iter().filter(|((of, _), _)| *of == inner);
        let adopted: Vec<_> = adopted.map(|(&(_, name), &of)| ((outer, name), of)).collect();
        self.types.fields.extend(adopted);
        Ok(())
    }

    fn record(&mut self) -> Parsed<TypeId> {
        let (keyword, fresh) = (self.peek(), Type::Record(self.at));
        self.advance()?;
        let mut attributes = Attributes::default();
        self.attributes(&mut attributes)?;
        let tag = self.eat_name();
        let defines = self.eat(b"{");
        let declared = tag.and_then(|tag| self.types.tags.get(&tag).copied());
        let declared = declared.filter(|&id| !defines || self.types.layout(id).is_none());
        let id = declared.unwrap_or_else(|| self.types.id(fresh));
        self.types.tags.extend(tag.map(|tag| (tag, id)));
        // The first mention of a tag declares it. Without that, a later list of parameters would declare its own.
        self.tags_and_enumerators.extend(tag.filter(|_| defines || declared.is_none()));
        if !defines {
            return Ok(id);
        }
        let (mut members, mut known) = (Vec::new(), !self.types.packs);
        while !self.eat(b"}") {
            if self.eat(b";") {
                continue;
            }
            let (start, (base, shared)) = (self.at, self.specifiers()?);
            loop {
                let member = self.declarator(base, shared)?;
                if self.eat(b":") {
                    self.constant()?;
                    known = false;
                }
                self.types.fields.extend(member.name.map(|name| ((id, name), member.of.id)));
                if member.name.is_none() {
                    self.adopt_fields(id, member.of.id)?;
                }
                members.push(member);
                if !self.eat(b",") {
                    break;
                }
            }
            self.eat(b";");
            self.fields.push(start..self.at);
        }
        self.attributes(&mut attributes)?;
        let members = members.iter().map(|member| {
            let layout = self.types.layout(member.of.id)?.clone();
            let packed = attributes.packed || member.attributes.packed;
            let natural = if packed { 1 } else { member.of.align.unwrap_or(layout.align()) };
            let name = member.name.map(|name| short_name(self.names.text(name))).unwrap_or_default();
            Some((name, layout, natural.max(member.attributes.aligned.unwrap_or(Some(1))?)))
        });
        let parts = members.collect::<Option<Vec<_>>>().filter(|_| known).zip(attributes.aligned.unwrap_or(Some(1)));
        let mut layout = parts.and_then(|(members, align)| Layout::record(members, keyword == b"union", align));
        let typedef = self.name_at(0).map(|name| short_name(self.names.text(name)));
        let tagged = tag.map(|tag| format!("{} {}", short_name(keyword), short_name(self.names.text(tag))));
        if let Some((layout, name)) = layout.as_mut().zip(tagged.or(typedef)) {
            layout.rename(name);
        }
        *self.types.layout_mut(id) = layout.filter(|_| id != TypeId::UNKNOWN).map(Arc::new);
        Ok(id)
    }
}

/// A name for messages. It cannot steer a terminal: anything but a letter, a digit or `_` is replaced.
fn short_name(name: &[u8]) -> String {
    let name = String::from_utf8_lossy(&name[..name.len().min(LONGEST_NAME)]);
    name.replace(|c: char| !c.is_alphanumeric() && c != '_', "?")
}
