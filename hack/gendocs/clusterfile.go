package main

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"

	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/manifest"
)

// schema is the part of JSON Schema that we need.
type schema struct {
	Dialect     string             `json:"$schema,omitempty"`
	Description string             `json:"description,omitempty"`
	Type        []string           `json:"type"`
	Enum        []string           `json:"enum,omitempty"`
	Items       *schema            `json:"items,omitempty"`
	Properties  map[string]*schema `json:"properties,omitempty"`
	Patterns    map[string]*schema `json:"patternProperties,omitempty"`
	Required    []string           `json:"required,omitempty"`
	Others      *bool              `json:"additionalProperties,omitempty"`

	// keys has the properties in the order of the source.
	keys []string
}

func schemaOf(t reflect.Type) *schema {
	switch t.Kind() {
	case reflect.Pointer:
		s := schemaOf(t.Elem())
		s.Type = append(s.Type, "null")
		return s
	case reflect.Bool:
		return &schema{Type: []string{"boolean"}}
	case reflect.Int:
		return &schema{Type: []string{"integer"}}
	case reflect.Map:
		s := &schema{Type: []string{"object"}}
		if t.Elem().Kind() == reflect.Struct {
			s.Patterns = map[string]*schema{".*": schemaOf(t.Elem())}
		}
		return s
	case reflect.Slice:
		s := &schema{Type: []string{"array"}, Items: schemaOf(t.Elem())}
		if t.Elem().Kind() == reflect.String { // One item needs no brackets.
			s.Type = append(s.Type, "string")
		}
		return s
	case reflect.Struct:
		return objectSchema(t)
	}
	s := &schema{Type: []string{"string"}}
	if choice, ok := reflect.TypeAssert[manifest.Choice](reflect.Zero(t)); ok {
		s.Enum = choice.Choices()
	}
	return s
}

func objectSchema(t reflect.Type) *schema {
	s := &schema{Type: []string{"object"}, Properties: map[string]*schema{}, Others: new(false)}
	if t == reflect.TypeFor[clusterfile.Packages]() {
		s.Type = append(s.Type, "string")
	}
	for _, field := range reflect.VisibleFields(t) {
		key, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		if field.Anonymous || key == "-" {
			continue
		}
		s.keys, s.Properties[key] = append(s.keys, key), schemaOf(field.Type)
		if s.Properties[key].Description = field.Tag.Get("doc"); options == "" && field.Type.Kind() == reflect.String {
			s.Required = append(s.Required, key)
		}
	}
	return s
}

func fileSchema() string {
	s := schemaOf(reflect.TypeFor[clusterfile.Cluster]())
	s.Dialect = "http://json-schema.org/draft-07/schema#"
	text, _ := json.MarshalIndent(s, "", "  ")
	return string(text) + "\n"
}

func filePage() string {
	var page strings.Builder
	page.WriteString(notice + `# The cluster file

It holds no secrets, and paths in it are relative to it. An unknown key is an error.
[cluster.yaml](cluster.yaml) is an example, and [cluster.schema.json](cluster.schema.json) is for editors.
Each key below ` + "`addons.`" + ` can also be given with ` + "`--set`" + `, without that prefix; a list only as a whole.

| Key | Type | Meaning |
|---|---|---|
`)
	var list func(prefix string, s *schema)
	list = func(prefix string, s *schema) {
		for _, key := range s.keys {
			field := s.Properties[key]
			if field.Description != "" {
				fmt.Fprintf(&page, "| `%s%s` | %s | %s |\n", prefix, key, field.Type[0], field.Description)
			}
			if field.Items != nil {
				list(prefix+key+"[].", field.Items)
			} else if field.Description == "" {
				list(prefix+key+".", field)
			}
		}
	}
	list("", schemaOf(reflect.TypeFor[clusterfile.Cluster]()))
	return page.String()
}
