package compat

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
)

// call evaluates the operators and functions that rules on new fields are usually written with.
func (s scope) call(call ast.CallExpr) value {
	name, args := call.FunctionName(), call.Args()
	if call.IsMemberFunction() {
		args = slices.Concat([]ast.Expr{call.Target()}, args)
	}
	switch len(args) {
	case 1:
		return s.unary(name, args[0])
	case 2:
		return s.binary(name, args[0], args[1])
	case 3:
		if name == operators.Conditional {
			return s.choose(args[0], args[1], args[2])
		}
		return s.loop(name, args[0], args[1].AsIdent(), args[2])
	default:
		return value{}
	}
}

func (s scope) unary(name string, operand ast.Expr) value {
	switch name {
	case operators.LogicalNot:
		return combine(operators.Equals, s.eval(operand), oneOf(false))
	case operators.Has:
		switch object := s.eval(operand.AsSelect().Operand()); {
		case object.lacks(operand.AsSelect().FieldName()):
			return oneOf(false)
		case object.old != nil && object.old.Type == "object":
			return oneOf(true, false)
		}
	case "size":
		return oneOf(s.eval(operand).sizes...)
	case "hasValue":
		if s.eval(operand).none {
			return oneOf(false)
		}
	}
	return value{}
}

func (s scope) binary(name string, left, right ast.Expr) value {
	first := s.eval(left)
	switch name {
	case operators.LogicalAnd, operators.LogicalOr:
		// One side decides alone, even if the other is an error.
		decisive := name == operators.LogicalOr
		second := s.assuming(left, !decisive).eval(right)
		if first.is(decisive) || second.is(decisive) {
			return oneOf(decisive)
		}
		return combine(name, first, second)
	case operators.OptSelect:
		return value{none: first.none || first.lacks(fmt.Sprint(right.AsLiteral()))}
	case "orValue":
		if first.none {
			return s.eval(right)
		}
		return value{}
	default:
		return combine(name, first, s.eval(right))
	}
}

func (s scope) choose(condition, then, otherwise ast.Expr) value {
	var options []any
	outcome := s.eval(condition)
	for taken, branch := range map[bool]ast.Expr{true: then, false: otherwise} {
		if !outcome.mayBe(taken) {
			continue
		}
		result := s.assuming(condition, taken).eval(branch)
		if !result.known() {
			return value{}
		}
		options = append(options, result.options...)
	}
	return oneOf(options...)
}

// loop evaluates all, exists and filter.
func (s scope) loop(name string, list ast.Expr, variable string, body ast.Expr) value {
	if list.Kind() == ast.ListKind && name == operators.Filter {
		return s.countMatches(list.AsList(), variable, body)
	}
	whole := s.eval(list)
	if whole.old == nil {
		return value{}
	}
	old, updated := itemsOf(whole.old), itemsOf(whole.updated)
	if old == nil || updated == nil || old.Nullable {
		return value{}
	}
	// The body's ID tells the items of two loops over one list apart.
	result := s.with(variable, valueAt(fmt.Sprint("item", body.ID()), old, updated)).eval(body)
	switch {
	case name == operators.All && result.is(true), name == operators.Exists && result.is(false):
		return result
	case name == operators.Filter && result.is(false):
		return value{sizes: []any{int64(0)}}
	default:
		return value{}
	}
}

// countMatches evaluates [has(self.a), has(self.b)].filter(x, x), which Kubebuilder writes for a choice of fields.
func (s scope) countMatches(list ast.ListExpr, variable string, body ast.Expr) value {
	count := oneOf(int64(0))
	for _, element := range list.Elements() {
		item := s.eval(element)
		matches := s.with(variable, item).eval(body)
		switch {
		case !item.known() || !matches.known():
			return value{}
		case matches.is(true):
			count = combine(operators.Add, count, oneOf(int64(1)))
		case !matches.is(false):
			count = combine(operators.Add, count, oneOf(int64(0), int64(1)))
		}
	}
	return value{sizes: count.options}
}

// combine applies an operator to every pair of options.
func combine(operator string, left, right value) value {
	const mostPairs = 10_000
	if len(left.options)*len(right.options) > mostPairs {
		return value{}
	}
	var results []any
	for _, a := range left.options {
		for _, b := range right.options {
			result := apply(operator, a, b)
			if result == nil {
				return value{}
			}
			results = append(results, result)
		}
	}
	return oneOf(results...)
}

// apply returns nil for what it does not know.
func apply(operator string, a, b any) any {
	switch operator {
	case operators.Equals:
		return a == b
	case operators.NotEquals:
		return a != b
	case operators.LogicalAnd:
		return a == true && b == true
	case operators.LogicalOr:
		return a == true || b == true
	}
	x, isNumber := a.(int64)
	y, alsoNumber := b.(int64)
	if !isNumber || !alsoNumber {
		return nil
	}
	order := cmp.Compare(x, y)
	return map[string]any{
		operators.Add:  x + y,
		operators.Less: order < 0, operators.LessEquals: order <= 0,
		operators.Greater: order > 0, operators.GreaterEquals: order >= 0,
	}[operator]
}
