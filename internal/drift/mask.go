package drift

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/trueup-dev/trueup/internal/field"
	"github.com/trueup-dev/trueup/internal/object"
	"github.com/trueup-dev/trueup/internal/redact"
)

// placeholderPattern matches what stands in a field path for a sensitive key: the mask and a keyed digest.
var placeholderPattern = regexp.MustCompile(regexp.QuoteMeta(redact.Mask) + `[\w-]{8}`)

// HasPlaceholder reports whether text contains a field path with a masked key.
func HasPlaceholder(text string) bool {
	return strings.Contains(text, redact.Mask) && placeholderPattern.MatchString(text)
}

// PathMasker keeps sensitive text out of the field paths of one object. A map key, a list item's key
// and a set's member are all part of a path, and so of events and inventories. A nil PathMasker masks nothing.
type PathMasker struct {
	key                        object.Key
	hiddenValues, hiddenKeys   []string
	declaredTexts, maskedTexts map[string]bool
	// textByPlaceholder resolves the placeholders in stored paths.
	textByPlaceholder map[string]string
}

// NewPathMasker returns the masker for desired. git and live are the object's two sides, and storedPaths
// is the text of its stored paths, whose placeholders stand for values that Git may have dropped since.
func NewPathMasker(key object.Key, desired object.Desired, git, live map[string]any, storedPaths string) *PathMasker {
	m := &PathMasker{
		key: key, hiddenValues: desired.SensitiveValues, hiddenKeys: desired.SensitiveKeys,
		declaredTexts: map[string]bool{}, maskedTexts: map[string]bool{}, textByPlaceholder: map[string]string{},
	}
	stored := map[string]bool{}
	for _, placeholder := range placeholderPattern.FindAllString(storedPaths, -1) {
		stored[placeholder] = true
	}
	resolve := func(text string) {
		if len(stored) == 0 {
			return
		}
		if placeholder := m.getPlaceholder(text); stored[placeholder] {
			m.textByPlaceholder[placeholder], m.maskedTexts[text] = text, true
		}
	}
	visitTexts(git, func(text string) {
		m.declaredTexts[text] = true
		resolve(text)
	})
	visitTexts(live, resolve)
	return m
}

// visitTexts calls visit with each map key and scalar of an unstructured object.
func visitTexts(content any, visit func(string)) {
	switch content := content.(type) {
	case map[string]any:
		for name, child := range content {
			visit(name)
			visitTexts(child, visit)
		}
	case []any:
		for _, child := range content {
			visitTexts(child, visit)
		}
	default:
		visit(fmt.Sprint(content))
	}
}

func (m *PathMasker) getPlaceholder(text string) string {
	return redact.Mask + string(m.key.DigestValue(text, true))
}

// maskText returns text or its placeholder. hidden decides for a text that Git declares.
func (m *PathMasker) maskText(text string, hidden []string, isSetMember bool) string {
	// A shorter value would occur in unrelated names.
	const minEmbeddedLength = 4
	isSensitive := slices.Contains(hidden, text)
	if !m.declaredTexts[text] && !HasPlaceholder(text) {
		isSensitive = isSetMember || m.maskedTexts[text] || slices.ContainsFunc(slices.Concat(m.hiddenValues, m.hiddenKeys), func(value string) bool {
			return text == value || len(value) >= minEmbeddedLength && strings.Contains(text, value)
		})
	}
	if isSensitive {
		return m.getPlaceholder(text)
	}
	return text
}

// Mask returns a path that addresses the same field, and prints placeholders for sensitive keys.
func (m *PathMasker) Mask(path field.Path) field.Path {
	if m == nil {
		return path
	}
	path = slices.Clone(path)
	for i, step := range path {
		alias := field.Step{Keys: slices.Clone(step.Keys)}
		if !step.IsItem() {
			alias.Name = m.maskText(step.Name, m.hiddenKeys, false)
		}
		for j, key := range alias.Keys {
			alias.Keys[j].Value = m.maskText(key.Value, m.hiddenValues, key.Name == "")
		}
		if !alias.Equal(step) {
			path[i].Alias = &alias
		}
	}
	return path
}

// Parse reads a stored path, and resolves its placeholders. One that stands for nothing in the object stays.
func (m *PathMasker) Parse(text string) (field.Path, error) {
	path, err := field.Parse(text)
	if m == nil || err != nil {
		return path, err
	}
	resolve := func(text *string) {
		if resolved, found := m.textByPlaceholder[*text]; found {
			*text = resolved
		}
	}
	for i := range path {
		resolve(&path[i].Name)
		for j := range path[i].Keys {
			resolve(&path[i].Keys[j].Value)
		}
	}
	return path, nil
}

// Remask returns a stored path as it is masked now.
func (m *PathMasker) Remask(text string) string {
	path, err := m.Parse(text)
	if err != nil {
		return text
	}
	return m.Mask(path).String()
}
