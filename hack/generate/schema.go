package main

import (
	"encoding/json"
	"reflect"
	"strings"
	"time"

	"github.com/trueup-dev/trueup/internal/policy"
	"github.com/trueup-dev/trueup/internal/settings"
	"github.com/trueup-dev/trueup/internal/source"
	"github.com/trueup-dev/trueup/internal/sync"
)

// schema is the part of JSON Schema that the values need.
type schema struct {
	Dialect    string            `json:"$schema,omitempty"`
	Type       []string          `json:"type,omitempty"`
	Enum       []string          `json:"enum,omitempty"`
	Pattern    string            `json:"pattern,omitempty"`
	Minimum    json.Number       `json:"minimum,omitempty"`
	Items      *schema           `json:"items,omitempty"`
	Required   []string          `json:"required,omitempty"`
	Properties map[string]schema `json:"properties,omitempty"`
	// Others is false, or the schema of a map's values.
	Others json.RawMessage `json:"additionalProperties,omitempty"`
}

func text(pattern string) schema { return schema{Type: []string{"string"}, Pattern: pattern} }

func oneOf[T ~string](values ...T) schema {
	s := text("")
	for _, value := range values {
		s.Enum = append(s.Enum, string(value))
	}
	return s
}

// special has the types whose written form their kind does not give.
var special = map[reflect.Type]schema{
	reflect.TypeFor[time.Duration]():       text(`^([0-9.]+(ns|us|ms|s|m|h))+$`),
	reflect.TypeFor[settings.Size]():       {Type: []string{"string", "integer"}, Pattern: `^[0-9.]+([kMGT]|[KMGT]i)?$`},
	reflect.TypeFor[policy.Action]():       oneOf(policy.Overwrite, policy.Preserve, policy.Fail, policy.Ignore),
	reflect.TypeFor[policy.ManagerClass](): oneOf(policy.Hand, policy.Controller),
	reflect.TypeFor[sync.Validation]():     oneOf(sync.Strict, sync.Warn, sync.Ignore),
	reflect.TypeFor[sync.Mode]():           oneOf(sync.Apply, sync.Observe),
	reflect.TypeFor[name]():                text("^" + label + "$"),
	reflect.TypeFor[source.Verify]():       oneOf(source.VerifyCommit, source.VerifyTag, source.VerifyBoth),
	reflect.TypeFor[kubernetes]():          {Type: []string{"object"}},
	reflect.TypeFor[countOrPercent]():      {Type: []string{"string", "integer"}, Pattern: `^[0-9]+%$`},
}

const label = `[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?`

// patterns catch at the install what would keep the agent from starting, and a credential in place of its Secret's name.
var patterns = map[string]string{ //nolint:gosec // None is a credential.
	"Source.Name": label, "Source.URL": `(https?://|ssh://|file://|[^@/:]+@[^@/:]+:|/).+`, "Source.Commit": `[0-9a-fA-F]{40}`, "SOPS.Secret": `[a-z0-9][-.a-z0-9]*`,
	"Verify.Secret": `[a-z0-9][-.a-z0-9]*`, "Source.Secret": `[a-z0-9][-.a-z0-9]*`,
	"Sync.Name": label, "Sync.Source": label, "Sync.Namespace": label, "Sync.Path": `.+`, "Sync.ServiceAccount": "(" + label + `/)?[a-z0-9][-.a-z0-9]*`,
}

// required names the keys without which an entry of the configuration means nothing.
var required = map[reflect.Type][]string{
	reflect.TypeFor[settings.Source](): {"url"},
	reflect.TypeFor[settings.Sync]():   {"path"},
	reflect.TypeFor[settings.Verify](): {"secret"},
}

func schemaOf(t reflect.Type) schema {
	if s, found := special[t]; found {
		return s
	}
	switch t.Kind() {
	case reflect.Pointer:
		return schemaOf(t.Elem())
	case reflect.Slice:
		return schema{Type: []string{"array"}, Items: new(schemaOf(t.Elem()))}
	case reflect.Map:
		return schema{Type: []string{"object"}, Others: encode(schemaOf(t.Elem()))}
	case reflect.Struct:
		s := schema{Type: []string{"object"}, Required: required[t], Properties: map[string]schema{}, Others: []byte("false")}
		for f := range t.Fields() {
			if key := f.Tag.Get("yaml"); key != "-" {
				s.Properties[key] = schemaOfField(t, f)
			}
		}
		return s
	case reflect.Bool:
		return schema{Type: []string{"boolean"}}
	case reflect.Int:
		return schema{Type: []string{"integer"}, Minimum: "0"}
	default:
		return text("")
	}
}

func schemaOfField(of reflect.Type, f reflect.StructField) schema {
	if pattern, found := patterns[of.Name()+"."+f.Name]; found {
		return text("^" + pattern + "$")
	}
	if minimum := f.Tag.Get("minimum"); minimum != "" {
		return schema{Type: []string{"integer"}, Minimum: json.Number(minimum)}
	}
	if enum := f.Tag.Get("enum"); enum != "" {
		return oneOf(strings.Fields(enum)...)
	}
	if pattern := f.Tag.Get("pattern"); pattern != "" {
		return text(pattern)
	}
	return schemaOf(f.Type)
}

func valuesSchema() []byte {
	s := schemaOf(reflect.TypeFor[values]())
	s.Dialect = "http://json-schema.org/draft-07/schema#"
	return append(encode(s), '\n')
}

func encode(s schema) []byte {
	data, err := json.MarshalIndent(s, "", "  ")
	check(err)
	return data
}
