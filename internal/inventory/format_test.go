package inventory

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"

	"github.com/trueup-dev/trueup/internal/object"
)

// stored returns the head and the parts of the fixture, which must never be changed.
func stored(tb testing.TB) (string, map[string][]byte) {
	tb.Helper()
	var configMaps []corev1.ConfigMap
	text, err := os.ReadFile("testdata/format-1.json")
	if err = errors.Join(err, json.Unmarshal(text, &configMaps)); err != nil {
		tb.Fatal(err)
	}
	parts := map[string][]byte{}
	for _, configMap := range configMaps {
		if digest, isPart := strings.CutPrefix(configMap.Name, "trueup.part.app."); isPart {
			parts[digest] = configMap.BinaryData[partKey]
		}
	}
	return configMaps[0].Data[headKey], parts
}

func decode(text string, parts map[string][]byte) (Inventory, error) {
	return (&Record{saved: New("app")}).decode(text, parts)
}

func TestFormatOneOpensWhole(t *testing.T) {
	got, err := decode(stored(t))
	if err != nil {
		t.Fatal(err)
	}
	const uid, image = "6f1d2c3e-0000-4000-8000-00000000000", "spec.template.spec.containers[name=app].image"
	const reason = "a volume or its claim may hold data"
	wantHeader := Header{
		Sync: "app", Source: "main", Pattern: "ap*", Dir: "app", Key: "a2V5aWQx",
		Render: Render{
			Revision: "3f2a1c9" + strings.Repeat("0", 33), Inputs: "EEEEEEEEEEEEEEEE", Objects: "FFFFFFFFFFFFFFFF", Count: 3, Kustomizations: []string{"app"},
		},
		Status: Status{State: Held, Message: "PersistentVolumeClaim shop/data: " + reason, Hold: "GGGGGGGGGGGGGGGG", Approved: "HHHHHHHHHHHHHHHH"},
	}
	wantEntries := []*Entry{
		{
			Kind: "Namespace", Name: "shop", UID: uid + "2", AddedBy: "c2VlZA01", Desired: "BBBBBBBBBBBBBBBB", Live: "CCCCCCCCCCCCCCCC",
			Fields: json.RawMessage(`{"metadata.labels[\"trueup.dev/agent\"]":"DDDDDDDD"}`),
		},
		{
			Kind: "PersistentVolumeClaim", Namespace: "shop", Name: "data", UID: uid + "4",
			Removal: &Removal{
				Since: time.Date(2027, 1, 2, 10, 0, 0, 0, time.UTC), Reviewed: true, Suspects: []string{"other"},
				MassDeletion: true, RenderChanged: true, Orphan: true, Approved: []HoldReason{TooMany},
				Held: Holds{{Reason: HoldsData}, SiblingBroken.WithCause("other")},
			},
		},
		{Kind: "Secret", Namespace: "shop", Name: "ahead", AddedBy: "c2VlZA02", Desired: "IIIIIIIIIIIIIIII"},
		{
			Group: "apps", Kind: "Deployment", Namespace: "shop", Name: "web", UID: uid + "3", AddedBy: "c2VlZA01", Desired: "JJJJJJJJJJJJJJJJ",
			Fields: json.RawMessage(`{"spec.paused":"-","` + image + `":"KKKKKKKK"}`),
			Drift: []Drift{{
				Path: image, Type: "changed", Manager: "kubectl-set", Situation: "onUpdate", Action: "preserve",
				Live: "LLLLLLLL", Git: "MMMMMMMM", Since: time.Date(2027, 1, 2, 9, 0, 0, 5e8, time.UTC),
			}},
		},
	}
	if diff := cmp.Diff(wantHeader, got.Header) + cmp.Diff(wantEntries, got.ListSorted()); diff != "" {
		t.Error(diff)
	}
}

// The digests that format 1 stores must be made the same way for ever.
func TestDigestsAreStable(t *testing.T) {
	key := object.Key("0123456789abcdef0123456789abcdef")
	got := fmt.Sprint(key.ID(), " ", key.DigestValue(map[string]any{"b": "<", "a": int64(1)}, true), " ", key.Sum([]byte("a"), []byte("b")))
	if want := "eWzTB4rx TEbrrPWV tWeMsLJmUzfi91N9"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestDamageIsRefused(t *testing.T) {
	text, parts := stored(t)
	for name, damaged := range map[string]string{
		"empty":        "",
		"no format":    "{}",
		"cut":          text[:len(text)/2],
		"newer":        strings.Replace(text, `"format": 1`, `"format": 3`, 1),
		"another sync": strings.Replace(text, `"sync": "app"`, `"sync": "other"`, 1),
		"missing part": strings.Replace(text, `"parts": [`, `"parts": ["0", `, 1),
		"null entry":   strings.Replace(text, `"objects": [`, `"objects": [null, `, 1),
		"bad baseline": strings.Replace(text, `"-"`, "5", 1),
		"misspelt key": strings.Replace(text, `"objects": [`, `"objetcs": [`, 1),
	} {
		if _, err := decode(damaged, parts); err == nil || errors.Is(err, ErrNewerFormat) != (name == "newer") {
			t.Errorf("%s gives %v", name, err)
		}
	}
}

func TestAnyChangeOverAnyPartsReadsBack(t *testing.T) {
	entries := rapid.MapOf(rapid.StringMatching("[a-e]"), rapid.String())
	draw := func(t *rapid.T, label string) Inventory {
		inv := New("app")
		for name, key := range entries.Draw(t, label) {
			id := object.ID{Kind: "ConfigMap", Name: name}
			inv.Entries[id] = &Entry{ID: id, Fields: object.Encode(map[string]string{key: "digest"})}
		}
		return inv
	}
	rapid.Check(t, func(t *rapid.T) {
		base, want := draw(t, "base"), draw(t, "now")
		pieces, partsErr := encodeParts(base.ListSorted())
		h, _ := want.changesSince(base.Entries)
		h.Parts = []string{partDigest(pieces[0])}
		text, headErr := encodeHead(h)
		got, err := decode(text, map[string][]byte{h.Parts[0]: pieces[0]})
		if err = errors.Join(partsErr, headErr, err); err != nil || !got.Equal(want) {
			t.Fatalf("got %v, %v", got, err)
		}
	})
}

func FuzzDecode(f *testing.F) {
	text, parts := stored(f)
	h, _ := decodeHead(text)
	whole := append(append([]byte{}, parts[h.Parts[0]]...), parts[h.Parts[1]]...)
	f.Add(strings.Replace(strings.Replace(text, h.Parts[0], "PART", 1), fmt.Sprintf(",\n  %q", h.Parts[1]), "", 1), whole)
	f.Fuzz(func(t *testing.T, text string, part []byte) {
		inv, err := decode(strings.ReplaceAll(text, "PART", partDigest(part)), map[string][]byte{partDigest(part): part})
		if err != nil {
			return
		}
		// What opens can be stored, and opens again with the same objects.
		h := head{Format: Format, Header: inv.Header, Objects: inv.ListSorted()}
		text, err = encodeHead(h)
		again, againErr := decode(text, nil)
		if err = errors.Join(err, againErr); err != nil || len(again.Entries) != len(inv.Entries) {
			t.Fatalf("%d entries became %d: %v", len(inv.Entries), len(again.Entries), err)
		}
	})
}
