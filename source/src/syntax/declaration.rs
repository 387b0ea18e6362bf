//! Parses declarations: specifiers, declarators and the constants in them, which all nest in each other.

use super::parser::{Parsed, Parser, Unreadable};
use super::tree::{Attributes, Declarator};
use super::types::{AddressSpace, Qualified, Type, TypeId};
use crate::constant::{Term, evaluate};
use crate::layout::{Scalar, TypeLayout};
use std::sync::Arc;

/// Longer names of types and fields are cut, since each array type repeats its element's.
const MAX_NAME_LENGTH: usize = 128;

/// Whether a word's operands follow it in brackets.
fn is_attribute(text: &[u8]) -> bool {
    matches!(text, b"__attribute__" | b"__attribute" | b"_Pragma")
}

/// Applies a word if it is a qualifier, and says whether it is one.
fn apply_qualifier(text: &[u8], of: &mut Qualified, attributes: &mut Attributes) -> bool {
    match text.strip_prefix(b"__").map_or(text, |rest| rest.strip_suffix(b"__").unwrap_or(rest)) {
        b"global" => of.space = AddressSpace::Global,
        b"constant" => of.space = AddressSpace::Constant,
        b"local" => of.space = AddressSpace::Local,
        b"private" | b"generic" => of.space = AddressSpace::Private,
        b"const" | b"read_only" => of.constant = true,
        b"write_only" | b"read_write" => of.writable = true,
        b"typedef" => attributes.typedef = true,
        b"kernel" => attributes.kernel = true,
        b"volatile" | b"restrict" | b"static" | b"extern" | b"inline" | b"register" => {}
        _ => return is_attribute(text) || matches!(text, b"__extension__" | b"__forceinline" | b"__always_inline"),
    }
    true
}

impl Parser<'_> {
    /// Whether the token `ahead` places on can only begin a type.
    pub fn starts_type(&self, ahead: usize) -> bool {
        let text = self.peek_at(ahead);
        self.name_at(ahead).filter(|name| !self.visible.contains_key(name)).is_some_and(|name| {
            matches!(text, b"struct" | b"union" | b"enum" | b"signed" | b"unsigned" | b"typeof" | b"__typeof__")
                || apply_qualifier(text, &mut Qualified::default(), &mut Attributes::default())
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
    fn qualifiers(&mut self, of: &mut Qualified, attributes: &mut Attributes) -> Parsed<()> {
        while apply_qualifier(self.peek(), of, attributes) {
            if is_attribute(self.peek()) { self.attribute(attributes)? } else { _ = self.advance()? }
        }
        Ok(())
    }

    /// Applies the attributes that come next.
    pub fn attributes(&mut self, attributes: &mut Attributes) -> Parsed<()> {
        while is_attribute(self.peek()) {
            self.attribute(attributes)?;
        }
        Ok(())
    }

    /// What stands before a declaration's names: the type, its qualifiers and its attributes.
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

    /// A declarator after its specifiers. If it is a typedef, the name is a type from then on.
    pub fn declarator(&mut self, mut of: Qualified, mut attributes: Attributes) -> Parsed<Declarator> {
        self.descend()?;
        self.attributes(&mut attributes)?;
        while self.eat(b"*") {
            of = Qualified { id: self.types.id(Type::Pointer(of)), ..Qualified::default() };
            self.qualifiers(&mut of, &mut attributes)?;
        }
        let position = self.at;
        let starts_parameters = self.peek_at(1) == b")" || (self.starts_type(1) && self.peek_at(1) != b"__attribute__");
        let nested = self.peek() == b"(" && !starts_parameters;
        let name = if nested { self.skip().map(|()| None)? } else { self.eat_name() };
        let opening = self.at;
        let parameters = if self.eat(b"(") { Some(self.parameters()?) } else { None };
        let brackets = opening..self.at;
        let mut counts = Vec::new();
        while self.eat(b"[") {
            self.qualifiers(&mut Qualified::default(), &mut Attributes::default())?;
            counts.push(self.constant()?.and_then(|count| u64::try_from(count).ok()));
            self.expect(b"]")?;
        }
        for count in counts.into_iter().rev() {
            of.id = self.types.id(Type::Array(of.id, count));
        }
        self.attributes(&mut attributes)?;
        if attributes.retypes || (attributes.typedef && attributes.aligned == Some(None)) {
            of.id = TypeId::UNKNOWN;
        }
        let mut declarator = Declarator { name, position, of, attributes, parameters, brackets };
        if nested {
            // What is in the brackets applies last: `(*rows)[4]` is a pointer to an array.
            let end = std::mem::replace(&mut self.at, position + 1);
            let inner = self.declarator(of, attributes)?;
            let Declarator { parameters, brackets, .. } = declarator;
            declarator = if inner.parameters.is_some() { inner } else { Declarator { parameters, brackets, ..inner } };
            self.expect(b")")?;
            self.at = end;
        } else if let Some(name) = name.filter(|_| attributes.typedef) {
            let named = Qualified { align: attributes.aligned.flatten().or(of.align), ..of };
            self.hidden_typedefs.push((name, self.types.typedefs.insert(name, named)));
        }
        self.ascend();
        Ok(declarator)
    }

    /// The parameters after an opening bracket.
    fn parameters(&mut self) -> Parsed<Vec<Declarator>> {
        let (mut parameters, start) = (Vec::new(), self.at);
        if self.eat(b")") {
            return Ok(parameters);
        }
        while !self.eat(b"...") {
            let (base, attributes) = self.specifiers()?;
            let mut parameter = self.declarator(base, attributes)?;
            if let Type::Array(id, _) = self.types.get(parameter.of.id) {
                let pointer = self.types.id(Type::Pointer(Qualified { id, ..parameter.of }));
                parameter.of = Qualified { id: pointer, ..Qualified::default() };
            }
            if self.types.get(parameter.of.id) == Type::Void {
                let is_alone = self.at == start + 1 && self.eat(b")");
                return if is_alone { Ok(parameters) } else { Err(Unreadable) };
            }
            parameters.push(parameter);
            if !self.eat(b",") {
                break;
            }
        }
        self.expect(b")").map(|()| parameters)
    }

    /// Skips an expression, and gives its value if it is an integer constant.
    pub fn constant(&mut self) -> Parsed<Option<i64>> {
        self.descend()?;
        let (mut terms, mut open) = (Vec::new(), 0);
        loop {
            let value = match self.peek() {
                b"," | b";" | b")" | b"]" | b"}" if open == 0 => break,
                b"(" if self.starts_type(1) => {
                    self.bracketed_type()?;
                    continue;
                }
                b"sizeof" if self.peek_at(1) == b"(" && self.starts_type(2) => {
                    self.advance()?;
                    let id = self.bracketed_type()?;
                    self.types.layout(id).map(|layout| layout.size() as i64)
                }
                b"{" | b"[" => self.skip().map(|()| None)?,
                text => {
                    open += i32::from(text == b"(") - i32::from(text == b")");
                    let token = self.advance()?;
                    let Some(&value) = self.types.constants.get(&token.symbol) else {
                        terms.push(Term::new(token.kind, text));
                        continue;
                    };
                    value
                }
            };
            terms.push(Term::Value(value.map(Into::into)));
        }
        self.ascend();
        Ok(evaluate(&terms).map(|integer| integer.value))
    }

    fn attribute(&mut self, attributes: &mut Attributes) -> Parsed<()> {
        self.advance()?;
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

    /// The fields of an anonymous struct or union are reached as those of the record around it.
    fn add_anonymous_fields(&mut self, outer: TypeId, inner: TypeId) -> Parsed<()> {
        self.steps.spend(self.types.fields.len())?;
        let inside = self.types.fields.iter().filter(|((of, _), _)| *of == inner);
        let added: Vec<_> = inside.map(|(&(_, name), &of)| ((outer, name), of)).collect();
        self.types.fields.extend(added);
        Ok(())
    }

    /// A struct or union.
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
                    self.add_anonymous_fields(id, member.of.id)?;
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
            let natural = if packed { 1 } else { member.of.align.unwrap_or(layout.align) };
            let name = member.name.map(|name| short_name(self.names.text(name))).unwrap_or_default();
            Some((name, layout, natural.max(member.attributes.aligned.unwrap_or(Some(1))?)))
        });
        let parts = members.collect::<Option<Vec<_>>>().filter(|_| known).zip(attributes.aligned.unwrap_or(Some(1)));
        let mut layout = parts.and_then(|(members, align)| TypeLayout::record(members, keyword == b"union", align));
        let typedef = self.name_at(0).map(|name| short_name(self.names.text(name)));
        let tagged = tag.map(|tag| format!("{} {}", short_name(keyword), short_name(self.names.text(tag))));
        if let Some((layout, name)) = layout.as_mut().zip(tagged.or(typedef)) {
            layout.name = name;
        }
        self.types.entries[id.0].1 = layout.filter(|_| id != TypeId::UNKNOWN).map(Arc::new);
        Ok(id)
    }
}

/// A name for messages. It cannot steer a terminal: anything but a letter, a digit or `_` is replaced.
fn short_name(name: &[u8]) -> String {
    let name = String::from_utf8_lossy(&name[..name.len().min(MAX_NAME_LENGTH)]);
    name.replace(|c: char| !c.is_alphanumeric() && c != '_', "?")
}
