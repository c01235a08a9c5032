package compat

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/google/cel-go/common"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/parser"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apiservercel "k8s.io/apiserver/pkg/cel"
	"k8s.io/utils/ptr"

	"github.com/kubectl-machines/kubectl-machines/pkg/bind/rules"
)

// A new CEL rule is harmless if it is true for every object of the old schema, as it is when it only restricts
// new fields or new values of an enum. This file evaluates a rule over all such objects at once.
// Whatever it does not understand is unknown, and the objects are then checked one by one.

// parse returns nil for a broken rule. Macros such as has and all stay plain calls.
func parse(rule string) *ast.AST {
	plain, err := parser.NewParser(parser.EnableOptionalSyntax(true))
	if err != nil {
		return nil
	}
	tree, problems := plain.Parse(common.NewTextSource(rule))
	if len(problems.GetErrors()) > 0 {
		return nil
	}
	return tree
}

// judgesStored reports whether a rule is about an object, and not only about a change to one.
func judgesStored(validation apiextensionsv1.ValidationRule) bool {
	tree := parse(validation.Rule)
	if tree == nil || ptr.Deref(validation.OptionalOldSelf, false) {
		return true
	}
	names := ast.MatchDescendants(ast.NavigateAST(tree), ast.KindMatcher(ast.IdentKind))
	return !slices.ContainsFunc(names, func(name ast.NavigableExpr) bool { return name.AsIdent() == "oldSelf" })
}

// alwaysHolds reports whether a rule on the updated schema is sure to be true for every value of the old one.
func alwaysHolds(rule string, old, updated *props) bool {
	tree := parse(rule)
	self := scope{names: map[string]value{"self": valueAt("self", old, updated)}}
	return tree != nil && self.eval(tree.Expr()).is(true)
}

// value is what is known of an expression. The zero value is unknown: it may be anything, or an error.
type value struct {
	// options are the constants of which it is one.
	options []any
	// sizes are the lengths of which it has one, if it is a filtered list.
	sizes []any
	// none is set for an optional that is empty.
	none bool

	// path, old and updated are set if it is a part of the object that is there.
	path         string
	old, updated *props
}

func oneOf(options ...any) value {
	var distinct []any
	for _, option := range options {
		if !slices.Contains(distinct, option) {
			distinct = append(distinct, option)
		}
	}
	return value{options: distinct}
}

func (v value) known() bool { return len(v.options) > 0 }

func (v value) is(constant any) bool { return len(v.options) == 1 && v.options[0] == constant }

func (v value) mayBe(constant any) bool { return slices.Contains(v.options, constant) }

func valueAt(path string, old, updated *props) value {
	v := value{path: path, old: old, updated: updated}
	// A format gives a string another type in CEL, and a new default may be a new value.
	if old.Type != "string" || updated.Type != "string" || updated.Format != "" || !rules.Same(old.Default, updated.Default) {
		return v
	}
	for _, allowed := range old.Enum {
		var text string
		if json.Unmarshal(allowed.Raw, &text) == nil {
			v.options = append(v.options, text)
		}
	}
	return v
}

// lacks reports whether no stored object has the field, even once defaults are filled in.
func (v value) lacks(field string) bool {
	if v.old == nil {
		return false
	}
	name, _ := apiservercel.Unescape(field)
	updated, declared := v.updated.Properties[name]
	return declared && updated.Default == nil && fieldOf(v.old, name) == nil
}

// scope is what holds at one place in a rule.
type scope struct {
	names map[string]value
	// present are the paths that an earlier has() has found.
	present []string
}

func (s scope) with(name string, v value) scope {
	s.names = maps.Clone(s.names)
	s.names[name] = v
	return s
}

// assuming returns the scope in which a condition has had the outcome.
func (s scope) assuming(condition ast.Expr, outcome bool) scope {
	switch call := condition.AsCall(); call.FunctionName() {
	case operators.LogicalNot:
		return s.assuming(call.Args()[0], !outcome)
	case operators.LogicalAnd, operators.LogicalOr:
		if outcome == (call.FunctionName() == operators.LogicalAnd) {
			return s.assuming(call.Args()[0], outcome).assuming(call.Args()[1], outcome)
		}
	case operators.Has:
		if outcome && len(call.Args()) == 1 {
			field := call.Args()[0].AsSelect()
			s.present = append(slices.Clone(s.present), s.eval(field.Operand()).path+"."+field.FieldName())
		}
	}
	return s
}

func (s scope) eval(e ast.Expr) value {
	switch e.Kind() {
	case ast.LiteralKind:
		switch constant := e.AsLiteral().Value(); constant.(type) {
		case bool, int64, string:
			return oneOf(constant)
		}
	case ast.IdentKind:
		return s.names[e.AsIdent()]
	case ast.SelectKind:
		return s.field(s.eval(e.AsSelect().Operand()), e.AsSelect().FieldName())
	case ast.CallKind:
		return s.call(e.AsCall())
	}
	return value{}
}

// field returns a field that is sure to be there. Selecting any other may be an error.
func (s scope) field(object value, field string) value {
	if object.old == nil {
		return value{}
	}
	name, _ := apiservercel.Unescape(field)
	old, had := object.old.Properties[name]
	updated, kept := object.updated.Properties[name]
	path := object.path + "." + field
	present := slices.Contains(object.old.Required, name) || old.Default != nil || slices.Contains(s.present, path)
	if !had || !kept || !present || old.Nullable {
		return value{}
	}
	return valueAt(path, &old, &updated)
}
