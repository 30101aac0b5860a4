package settings

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/agnivade/levenshtein"
	"go.yaml.in/yaml/v3"

	"github.com/trueup-dev/trueup/internal/yamlerror"
)

// keyPositions knows where each setting was written, by its lower-cased path such as syncs[0].path.
type keyPositions struct {
	file string
	at   map[string]string
	// merging holds the merge keys that are being followed.
	merging map[*yaml.Node]bool
}

// newKeyError words an error about a setting, at the nearest place that is known.
func (p keyPositions) newKeyError(key, format string, args ...any) error {
	problem := fmt.Sprintf(format, args...)
	place := p.file
	for known := strings.ToLower(key); known != ""; known = known[:max(strings.LastIndexAny(known, ".["), 0)] {
		if p.at[known] != "" {
			place = p.at[known]
			break
		}
	}
	if strings.HasPrefix(place, "--") || key == "" {
		key = ""
	} else {
		key += ": "
	}
	if place != "" {
		place += ": "
	}
	return errors.New(place + key + problem)
}

func (p keyPositions) decode(content []byte, config *Config) error {
	var root *yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(content)); ; {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			line, problem := yamlerror.Describe(err, string(content))
			return fmt.Errorf("%s:%d: %s", p.file, line, problem)
		}
		if isNull(document.Content[0]) {
			continue
		}
		if root != nil {
			return fmt.Errorf("%s:%d: the configuration is one document; remove the --- above this line", p.file, document.Content[0].Line)
		}
		root = document.Content[0]
	}
	if root == nil {
		return nil
	}
	if err := p.check(root, reflect.TypeFor[Config](), ""); err != nil {
		return err
	}
	if err := root.Decode(config); err != nil {
		return p.newKeyError("", "%s", yamlerror.Unquote(err.Error()))
	}
	return nil
}

func isNull(node *yaml.Node) bool { return node.ShortTag() == "!!null" }

// check holds a node against the type that it will be decoded into, so that
// errors can name the key, the line and the right form.
func (p keyPositions) check(node *yaml.Node, t reflect.Type, key string) error {
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	switch {
	case isNull(node) && strings.HasPrefix(key, "rules["):
		return p.newKeyError(key, "it has no value, and would match everything; give it one, or remove it")
	case isNull(node) && !strings.HasSuffix(key, "]"):
		return nil
	case t.Kind() == reflect.Struct && node.Kind == yaml.MappingNode, t.Kind() == reflect.Map && node.Kind == yaml.MappingNode:
		return p.checkKeys(node, t, key)
	case t.Kind() == reflect.Slice && node.Kind == yaml.SequenceNode:
		for i, item := range node.Content {
			if err := p.check(item, t.Elem(), p.recordPosition(fmt.Sprintf("%s[%d]", key, i), item)); err != nil {
				return err
			}
		}
		return nil
	case node.Kind != yaml.ScalarNode || isNull(node) || node.Decode(reflect.New(t).Interface()) != nil:
		return p.newKeyError(key, "expected %s", describeType(t))
	}
	return nil
}

func (p keyPositions) recordPosition(key string, node *yaml.Node) string {
	p.at[strings.ToLower(key)] = fmt.Sprintf("%s:%d", p.file, node.Line)
	return key
}

func (p keyPositions) checkKeys(node *yaml.Node, t reflect.Type, parent string) error {
	fields := map[string]reflect.Type{}
	var names []string
	if t.Kind() == reflect.Struct {
		for f := range t.Fields() {
			if name := f.Tag.Get("yaml"); name != "-" {
				fields[name], names = f.Type, append(names, name)
			}
		}
	}
	seen := map[string]bool{}
	for i := 0; i < len(node.Content); i += 2 {
		name, value := node.Content[i].Value, node.Content[i+1]
		if node.Content[i].ShortTag() == "!!merge" {
			if err := p.checkMerged(value, t, parent); err != nil {
				return err
			}
			continue
		}
		key := p.recordPosition(strings.TrimPrefix(parent+"."+name, "."), node.Content[i])
		switch {
		case seen[name]:
			return p.newKeyError(key, "the key is repeated; keep one of them")
		case t.Kind() == reflect.Map:
			fields[name] = t.Elem()
		case fields[name] == nil:
			return p.newKeyError(key, "unknown key; the nearest valid one is %q", findClosestName(name, names))
		}
		seen[name] = true
		if err := p.check(value, fields[name], key); err != nil {
			return err
		}
	}
	return nil
}

func (p keyPositions) checkMerged(value *yaml.Node, t reflect.Type, key string) error {
	if p.merging[value] {
		return p.newKeyError(key, "an alias refers to the anchor that holds it; remove the circle")
	}
	p.merging[value] = true
	defer delete(p.merging, value)
	if value.Kind == yaml.SequenceNode {
		t = reflect.SliceOf(t)
	}
	return p.check(value, t, key)
}

func findClosestName(name string, names []string) string {
	distance := func(to string) int { return levenshtein.ComputeDistance(strings.ToLower(name), strings.ToLower(to)) }
	return slices.MinFunc(names, func(a, b string) int { return cmp.Compare(distance(a), distance(b)) })
}

func describeType(t reflect.Type) string {
	switch {
	case t == reflect.TypeFor[time.Duration]():
		return "a duration with its unit, such as 30s or 5m"
	case t == reflect.TypeFor[Size]():
		return "a size such as 512Mi or 2Gi"
	case t.Kind() == reflect.Slice:
		return "a list; write [a, b], or one item to a line after a dash"
	case t.Kind() == reflect.Struct, t.Kind() == reflect.Map:
		return "a map; write key: value lines"
	case t.Kind() == reflect.Bool:
		return "true or false"
	case t.Kind() == reflect.Int:
		return "a whole number"
	default:
		return "one piece of text; quote it if it holds [, { or a colon"
	}
}
