package drift_test

import (
	"strings"
	"testing"

	"github.com/trueup-dev/trueup/internal/drift"
	"github.com/trueup-dev/trueup/internal/field"
	"github.com/trueup-dev/trueup/internal/object"
)

func TestPathMaskerHidesSensitiveKeysAndResolvesThem(t *testing.T) {
	key := object.Key("key")
	git := map[string]any{"env": []any{map[string]any{"name": "SECRET"}, map[string]any{"name": "PUBLIC"}}, "map": map[string]any{"SECRET-key": "v"}}
	live := map[string]any{"set": []any{"SECRET-member"}, "env": []any{map[string]any{"name": "DEBUG"}, map[string]any{"name": "xSECRETx"}}}
	desired := object.Desired{SensitiveValues: []string{"SECRET"}, SensitiveKeys: []string{"SECRET-key"}}
	masker := drift.NewPathMasker(key, desired, git, live, "")
	for _, text := range []string{"env[name=SECRET].value", "env[name=xSECRETx]", "map.SECRET-key", "set[=SECRET-member]", "env[name=PUBLIC]", "env[name=DEBUG]"} {
		path := field.MustParse(text)
		stored := masker.Mask(path).String()
		if strings.Contains(stored, "SECRET") || !strings.Contains(text, "SECRET") && stored != text {
			t.Errorf("%s prints as %s", text, stored)
		}
		// Git has rotated its secrets, and so declares none of these.
		later := drift.NewPathMasker(key, object.Desired{}, nil, map[string]any{"was": git, "is": live}, stored)
		if parsed, err := later.Parse(stored); err != nil || !parsed.IsWithin(path) || later.Remask(stored) != stored {
			t.Errorf("%s is stored as %s, and reads back as %s (%v)", text, stored, parsed, err)
		}
	}
}
