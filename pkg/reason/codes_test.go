package reason

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
)

func TestEveryCodeIsExplainedUnderItsValue(t *testing.T) {
	paths, _ := filepath.Glob("*.go")
	var values, explained []string
	for _, path := range paths {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, 0)
		if err != nil {
			t.Fatal(err)
		}
		for node := range ast.Preorder(file) {
			if declaration, ok := node.(*ast.GenDecl); ok && declaration.Tok == token.CONST {
				for _, spec := range declaration.Specs {
					value, _ := strconv.Unquote(spec.(*ast.ValueSpec).Values[0].(*ast.BasicLit).Value)
					values = append(values, value)
				}
			}
		}
	}
	for _, code := range All() {
		explained = append(explained, code.Name)
	}
	if len(values) == 0 || !slices.Equal(explained, values) {
		t.Errorf("the codes are\n%v\nand these have a comment of the form NAME means that:\n%v", values, explained)
	}
}
