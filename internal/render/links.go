package render

import (
	"cmp"
	"hash/fnv"
	"io"
	"maps"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/resource"
	"sigs.k8s.io/kustomize/kyaml/resid"
	"sigs.k8s.io/kustomize/kyaml/yaml"
)

// link stands for a way in which kustomize lets one object bear on another. Two
// pieces must be built as one if one needs what the other offers. A needless link only costs time.
type link uint64

// The sorts of link.
const (
	// anIdentity must be unique.
	anIdentity = "identity"
	// aPastIdentity is one that it has or had. What a chart gives has aChartIdentity instead.
	aPastIdentity, aChartIdentity = "past", "chart"
	// aName is one that an object has or had, as a patch or a generator gives it.
	aName = "name"
	// anOldName is what a reference is looked up by. aChangedName is one of those that is no longer the object's.
	anOldName, aChangedName = "old", "changed"
	// anOrigin is the namespace that an object began in. A reference with a namespace prefers those.
	anOrigin = "origin"
	// anImage is the last part of an image's name.
	anImage = "image"

	anywhere = "*"
)

func newLink(parts ...string) link {
	sum := fnv.New64a()
	for _, part := range parts {
		_, _ = io.WriteString(sum, part+"\x00")
	}
	return link(sum.Sum64())
}

// everything is offered by every piece, to the items that follow it.
var everything = newLink(anywhere)

// listIdentityLinks returns the links to the objects that have or had an identity.
func listIdentityLinks(group, kind, namespace, name string) []link {
	return []link{newLink(aPastIdentity, group, kind, namespace, name), newLink(aChartIdentity, group, kind, namespace, name)}
}

func imageLink(image string) link {
	name := image[strings.LastIndex(image, "/")+1:] + ":"
	return newLink(anImage, name[:strings.IndexAny(name, ":@")])
}

type links struct {
	Offers, Needs []link
	// Identities has one for each of the piece's own objects.
	Identities []link
	// Configures is whether the build tells kustomize of more fields, and Vars whether it has those. Both hold for all objects.
	Configures, Vars bool
	// Whole is whether it has something that no link can stand for.
	Whole bool
	// listsCharts is whether a node has charts among its items.
	listsCharts bool
}

func getIdentityLink(r *resource.Resource, name string) link {
	id := r.CurId()
	return newLink(anIdentity, id.Group, id.Kind, id.EffectiveNamespace(), name)
}

func unhashedName(r *resource.Resource) string {
	if earlier := r.PrevIds(); r.NeedHashSuffix() && len(earlier) > 0 {
		return earlier[len(earlier)-1].Name
	}
	return r.GetName()
}

// recordObjects takes the objects of a build, which must still have kustomize's record of their earlier names. It returns those that are not lent.
func (l *links) recordObjects(resources []*resource.Resource, lent []link) (own []*resource.Resource) {
	renamed, origins, unhashed := map[string][]*resource.Resource{}, map[string]bool{}, map[link]bool{}
	for _, r := range resources {
		// Only their hashes part two such objects, and a patch that this piece lacks would have refused them.
		before := getIdentityLink(r, unhashedName(r))
		l.Whole, unhashed[before] = l.Whole || unhashed[before], true
		origins[r.OrgId().EffectiveNamespace()] = true
		if slices.ContainsFunc(r.PrevIds(), func(old resid.ResId) bool { return old.Name != r.GetName() }) {
			renamed[r.GetName()] = append(renamed[r.GetName()], r)
		}
		identity := getIdentityLink(r, r.GetName())
		if _, isLent := slices.BinarySearch(lent, identity); !isLent {
			own, l.Identities = append(own, r), append(l.Identities, identity)
		}
	}
	l.Whole = l.Whole || len(own)+len(lent) != len(resources)
	for _, r := range own {
		l.offer(r)
		l.recordPreviousIdentities(r)
		l.need(r, renamed, origins)
		l.offerImages(r.YNode(), "")
	}
	slices.Sort(l.Identities)
	slices.Sort(l.Offers)
	slices.Sort(l.Needs)
	l.Offers, l.Needs = slices.Compact(l.Offers), slices.Compact(l.Needs)
	return own
}

func (l *links) need(r *resource.Resource, renamed map[string][]*resource.Resource, origins map[string]bool) {
	scopes, isWide := listReferenceScopes(r, origins)
	need := func(sort, name string) {
		for _, scope := range scopes {
			l.Needs = append(l.Needs, newLink(sort, scope, name))
		}
	}
	l.eachReference(r.YNode(), "", child(child(r.YNode(), "metadata"), "name"), func(key, name string) {
		// A configuration can have a namespace written beside any name.
		wide := isWide || l.Configures && key == "name"
		if wide {
			need(anOldName, name)
		} else {
			need(aChangedName, name)
		}
		// The reference may have been rewritten, and another candidate would make that ambiguous.
		for _, target := range listReferenceTargets(name, renamed) {
			for _, old := range target.PrevIds() {
				need(anOldName, old.Name)
			}
			if now := target.CurId().EffectiveNamespace(); wide && target.OrgId().EffectiveNamespace() != now {
				l.Needs = append(l.Needs, newLink(anOrigin, now))
			}
		}
	})
}

// listReferenceTargets returns the objects whose names a reference may have been given on its way to this one. kustomize rewrites it once for each kind.
func listReferenceTargets(name string, renamed map[string][]*resource.Resource) (targets []*resource.Resource) {
	for names := []string{name}; len(names) > 0; names = names[1:] {
		for _, target := range renamed[names[0]] {
			if slices.Contains(targets, target) {
				continue
			}
			targets = append(targets, target)
			for _, old := range target.PrevIds() {
				names = append(names, old.Name)
			}
		}
	}
	return targets
}

// listReferenceScopes returns the namespaces in which an object's references are looked up. wide is
// whether they may get a namespace written into them, and so change even if the name does not.
func listReferenceScopes(r *resource.Resource, origins map[string]bool) (scopes []string, wide bool) {
	id := r.CurId()
	if id.IsClusterScoped() {
		return []string{anywhere}, true
	}
	scopes = []string{id.EffectiveNamespace(), resid.TotallyNotANamespace}
	if subjects := child(r.YNode(), "subjects"); id.Kind == "RoleBinding" && subjects != nil {
		// A subject's namespace may have been rewritten from the one that its account began in.
		scopes = slices.AppendSeq(scopes, maps.Keys(origins))
		for _, subject := range subjects.Content {
			scopes = append(scopes, cmp.Or(scalar(follow(subject), "namespace"), resid.DefaultNamespace))
		}
	}
	return scopes, id.Kind == "RoleBinding"
}

func (l *links) offer(r *resource.Resource) {
	id, earlier := r.CurId(), r.PrevIds()
	namespace := id.EffectiveNamespace()
	for _, name := range []string{id.Name, unhashedName(r)} {
		l.Offers, l.Needs = append(l.Offers, getIdentityLink(r, name)), append(l.Needs, getIdentityLink(r, name))
	}
	l.Offers = append(l.Offers, newLink(aName, id.Name), newLink(anOrigin, r.OrgId().EffectiveNamespace()))
	for _, old := range earlier {
		l.Offers = append(l.Offers, newLink(aName, old.Name), newLink(anOldName, anywhere, old.Name), newLink(anOldName, namespace, old.Name))
		if old.Name != id.Name {
			l.Offers = append(l.Offers, newLink(aChangedName, namespace, old.Name))
		}
		// A variable is filled in after references have been looked up, and would hide this one's.
		l.Whole = l.Whole || strings.Contains(old.Name+id.Name, "$(")
	}
}

// recordPreviousIdentities finds the duplicates that do not stay so to the end: a namespace passes over a chart's object, and a prefix goes by the first kind.
func (l *links) recordPreviousIdentities(r *resource.Resource) {
	ofChart, ofOtherKind := len(r.GetAnnotations(konfig.HelmGeneratedAnnotation)) > 0, r.OrgId().Kind != r.GetKind()
	for _, past := range append(r.PrevIds(), r.CurId()) {
		identity := newLink(aPastIdentity, past.Group, past.Kind, past.EffectiveNamespace(), past.Name)
		if ofChart || ofOtherKind {
			l.Needs = append(l.Needs, identity)
		}
		if !ofChart || ofOtherKind {
			l.Offers = append(l.Offers, identity)
		} else {
			l.Offers = append(l.Offers, newLink(aChartIdentity, past.Group, past.Kind, past.EffectiveNamespace(), past.Name))
		}
	}
	// kustomize refuses a generated object if an earlier one ever had its identity.
	if first := r.OrgId(); ofChart && l.listsCharts {
		l.Needs = append(l.Needs, listIdentityLinks(first.Group, first.Kind, first.EffectiveNamespace(), first.Name)...)
	}
}

// offerImages looks under the two keys in which kustomize's own paths end. A configuration can make an image of any text.
func (l *links) offerImages(n *yaml.Node, key string) {
	n = follow(n)
	if n.Kind == yaml.ScalarNode && (l.Configures || key == "image" || key == "reference") {
		l.Offers = append(l.Offers, imageLink(n.Value))
	}
	for i, below := range n.Content {
		if n.Kind != yaml.MappingNode {
			l.offerImages(below, key)
		} else if i%2 == 1 {
			l.offerImages(below, n.Content[i-1].Value)
		}
	}
}

// eachReference visits the texts that kustomize might take for a name. Each of its built-in paths ends in a key with one of three words.
// A configuration can make a reference of any other, even of an object's own name.
func (l *links) eachReference(n *yaml.Node, key string, ownName *yaml.Node, visit func(key, text string)) {
	n = follow(n)
	switch {
	case strings.HasPrefix(key, internalPrefix) || !l.Configures && (n == ownName || key == "openAPIV3Schema"):
	case n.Kind == yaml.ScalarNode:
		key = strings.ToLower(key)
		if l.Configures || key != "namespace" && (strings.Contains(key, "name") || strings.Contains(key, "secret") || strings.Contains(key, "configmap")) {
			visit(key, n.Value)
		}
	case n.Kind == yaml.MappingNode:
		for i := 0; i+1 < len(n.Content); i += 2 {
			l.eachReference(n.Content[i+1], n.Content[i].Value, ownName, visit)
		}
	default:
		for _, below := range n.Content {
			l.eachReference(below, key, ownName, visit)
		}
	}
}
