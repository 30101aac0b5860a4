// Package jsontest pins the serialized names of a type, so that a test fails if a rename changes one.
package jsontest

import (
	"cmp"
	"reflect"
	"slices"
	"strings"
	"testing"
)

// ExpectKeys fails the test unless the JSON keys of T, at any depth, are exactly those in expected.
// expected has them in sorted order, parted by whitespace, with a dot between the levels.
func ExpectKeys[T any](tb testing.TB, expected string) {
	tb.Helper()
	actual := listKeys(reflect.TypeFor[T](), "")
	slices.Sort(actual)
	if !slices.Equal(actual, strings.Fields(expected)) {
		tb.Errorf("the JSON keys of %s are:\n%s", reflect.TypeFor[T](), strings.Join(actual, " "))
	}
}

func listKeys(t reflect.Type, prefix string) (keys []string) {
	for slices.Contains([]reflect.Kind{reflect.Pointer, reflect.Slice, reflect.Map}, t.Kind()) {
		t = t.Elem()
	}
	if t.Kind() != reflect.Struct {
		return nil
	}
	for field := range t.Fields() {
		switch name, _, _ := strings.Cut(field.Tag.Get("json"), ","); {
		case field.Anonymous && name == "":
			keys = append(keys, listKeys(field.Type, prefix)...)
		case field.IsExported() && name != "-":
			key := prefix + cmp.Or(name, field.Name)
			if nested := listKeys(field.Type, key+"."); len(nested) > 0 {
				keys = append(keys, nested...)
			} else {
				keys = append(keys, key)
			}
		}
	}
	return keys
}
