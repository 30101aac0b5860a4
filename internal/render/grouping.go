package render

import "slices"

// group is some items of an outline, which are built together.
type group struct {
	items []int
	// followers are the items that follow what those have had. They are never taken back.
	followers []int
	// behind is whether it has got more of them since it was built.
	behind bool
	// built is nil until they have been. beside is the hub that they were built with.
	built  *outcome
	beside *group
	key    digest
	// cost is that of their last build, together or not.
	cost int
}

// grouping sorts an outline's items into groups. It does no I/O.
type grouping struct {
	composer
	// hub bears on the other groups, and none of those on it. Each is built beside it. It is nil if none is needed.
	hub    *group
	others []*group
	// crowd is how many groups must refer to an object before it moves into the hub.
	crowd int
	// batched is whether others have been joined only to share the hub's cost.
	batched bool
	// stages are the items that work on others' objects. admitted counts the stages that have been let in.
	stages   [][]int
	admitted int
	// following are the items among those that follow a link in a node.
	following map[lead][]int
}

type lead struct {
	node int
	link link
}

func newGrouping(o *partitionPlan, crowd int) *grouping {
	g := &grouping{composer: newComposer(o), crowd: crowd, stages: o.stages(), following: map[lead][]int{}}
	for i, it := range o.Items {
		if it.Part == builds {
			g.others = append(g.others, &group{items: []int{i}})
		}
	}
	return g
}

func (g *grouping) all() []*group {
	if g.hub == nil {
		return g.others
	}
	return append([]*group{g.hub}, g.others...)
}

// buildValidationGroup returns a group of all the followers, as one that no piece takes could still have a fault. It returns none if there are none.
func (g *grouping) buildValidationGroup() []*group {
	if items := slices.DeleteFunc(slices.Concat(g.stages...), func(i int) bool { return g.Items[i].Part != follows }); len(items) > 0 {
		return []*group{{items: items}}
	}
	return nil
}

// next returns the groups that must be built now, once all that it returned before have been. It returns none when the work is done.
func (g *grouping) next() (due []*group) {
	if len(g.Nodes) == 0 {
		return nil
	}
	if g.admitted == 0 {
		// Without a hub, the first builds have shown all that the next stage can hide.
		if g.admit(); len(g.stages) > 1 && len(g.seeds(g.others)) == 0 {
			g.admit()
		}
	}
	for due = g.regroup(); len(due) == 0 && g.admitted < len(g.stages); due = g.regroup() {
		g.admit()
	}
	return due
}

func (g *grouping) admit() {
	if g.admitted++; g.admitted > len(g.stages) {
		return
	}
	for _, i := range g.stages[g.admitted-1] {
		if it := g.Items[i]; it.Part == follows || it.List == "replicas" && g.isWidelyReferenced(it) {
			g.following[lead{it.Node, it.Needs[0]}] = append(g.following[lead{it.Node, it.Needs[0]}], i)
		} else {
			g.others = append(g.others, &group{items: []int{i}})
		}
	}
}

// isWidelyReferenced reports whether so many groups in an item's node have what it names that it had better be tried on each.
func (g *grouping) isWidelyReferenced(it item) bool {
	count := 0
	for _, own := range g.others {
		if _, has := slices.BinarySearch(g.linksOf(own).Offers, it.Needs[0]); has && g.groupByNode(own.items)[it.Node] != nil {
			count++
		}
	}
	return count >= g.crowd
}

// follow gives a group the followers of what it has.
func (g *grouping) follow(own *group) {
	if own.built == nil || len(g.following) == 0 {
		return
	}
	had := len(own.followers)
	for at := range g.groupByNode(own.items) {
		own.followers = append(own.followers, g.following[lead{at, everything}]...)
		for _, offer := range own.built.Links.Offers {
			own.followers = append(own.followers, g.following[lead{at, offer}]...)
		}
	}
	slices.Sort(own.followers)
	own.followers = slices.Compact(own.followers)
	own.behind = own.behind || len(own.followers) > had
}

// regroup joins the groups that have turned out to bear on each other, and returns those whose builds no longer hold.
func (g *grouping) regroup() []*group {
	for _, own := range g.all() {
		g.follow(own)
	}
	g.collectSharedPartition()
	if g.hub != nil && g.hub.behind {
		g.hub = merge([]*group{g.hub, {}})
	}
	if g.hub != nil && g.hub.built == nil {
		return []*group{g.hub}
	}
	all := make([]links, len(g.others))
	for i, own := range g.others {
		all[i] = g.linksOf(own)
	}
	var joined []*group
	outdated := false
	for _, set := range findConnectedComponents(all) {
		var members []*group
		for _, i := range set {
			members, outdated = append(members, g.others[i]), outdated || g.others[i].beside != g.hub
		}
		joined = append(joined, merge(members))
	}
	if g.others = joined; outdated {
		g.batch()
	}
	return slices.DeleteFunc(slices.Clone(g.others), func(own *group) bool { return own.built != nil && !own.behind && own.beside == g.hub })
}

func merge(members []*group) *group {
	if len(members) == 1 {
		return members[0]
	}
	merged := &group{}
	for _, own := range members {
		merged.items, merged.cost = append(merged.items, own.items...), merged.cost+own.cost
		merged.followers = append(merged.followers, own.followers...)
	}
	slices.Sort(merged.followers)
	merged.followers = slices.Compact(merged.followers)
	return merged
}

// named returns the links to the objects that a group's items work on.
func (g *grouping) named(own *group) (named []link) {
	for _, i := range own.items {
		named = append(named, g.Items[i].Needs...)
	}
	return named
}

func (g *grouping) linksOf(own *group) (l links) {
	if own.built != nil {
		l = own.built.Links
	}
	l.Needs = append(slices.Clip(l.Needs), g.named(own)...)
	return l
}

// collectSharedPartition moves into the hub the groups that bear on many, and then whatever bears on those.
func (g *grouping) collectSharedPartition() {
	groups := g.all()
	queue := g.seeds(groups)
	if len(queue) == 0 {
		return
	}
	offering, naming := map[link][]int{}, map[link][]int{}
	for i, own := range groups {
		for _, l := range g.linksOf(own).Offers {
			offering[l] = append(offering[l], i)
		}
		for _, l := range g.named(own) {
			naming[l] = append(naming[l], i)
		}
	}
	inHub := make([]bool, len(groups))
	follow := func(by map[link][]int, all []link) {
		for _, l := range all {
			queue = append(queue, by[l]...)
			delete(by, l)
		}
	}
	for ; len(queue) > 0; queue = queue[1:] {
		if i := queue[0]; !inHub[i] {
			inHub[i] = true
			own := g.linksOf(groups[i])
			follow(offering, own.Needs)
			follow(naming, own.Offers)
		}
	}
	var members, others []*group
	for i, own := range groups {
		if inHub[i] {
			members = append(members, own)
		} else {
			others = append(others, own)
		}
	}
	g.hub, g.others = merge(members), others
}

// seeds returns the places of the groups that bear on many.
func (g *grouping) seeds(groups []*group) (seeds []int) {
	configured, requested := false, map[link]int{}
	for _, own := range groups {
		l := g.linksOf(own)
		configured = configured || l.Configures
		for _, need := range l.Needs {
			if _, offered := slices.BinarySearch(l.Offers, need); !offered {
				requested[need]++
			}
		}
	}
	for i, own := range groups {
		l := g.linksOf(own)
		// Beside the hub, a build has the hub's configuration and vars too.
		if own == g.hub || (l.Configures || l.Vars) && own.beside == nil ||
			slices.ContainsFunc(own.items, func(i int) bool { return g.Items[i].Part == spreads || configured && g.Items[i].Leads }) ||
			slices.ContainsFunc(l.Offers, func(offer link) bool { return requested[offer] >= g.crowd }) {
			seeds = append(seeds, i)
		}
	}
	return seeds
}

// batch joins neighbours until they cost about as much as the hub, which is built with each batch.
func (g *grouping) batch() {
	total := 1
	for _, own := range g.others {
		total += own.cost
	}
	least := g.hub.cost * len(g.others) / total
	if !g.batched {
		// Even a hub of no objects has kustomizations to read.
		least, g.batched = max(1, least), true
	}
	var batches []*group
	from := 0
	for i, own := range g.others {
		if endsBatch(string(g.Items[own.items[0]].Value), least) || i == len(g.others)-1 {
			batches, from = append(batches, merge(g.others[from:i+1])), i+1
		}
	}
	g.others = batches
}

// findConnectedComponents sorts pieces into the sets that links join, each in order.
func findConnectedComponents(pieces []links) [][]int {
	leader := make([]int, len(pieces))
	// The pieces that offer a link are a chain, which starts at first.
	type offer struct{ piece, next int32 }
	first, offers := map[link]int32{}, []offer{{}}
	for i, p := range pieces {
		leader[i] = i
		for _, l := range p.Offers {
			offers = append(offers, offer{int32(i), first[l]})
			first[l] = int32(len(offers) - 1) //nolint:gosec // The limit on objects is far lower.
		}
	}
	find := func(i int) int {
		for leader[i] != i {
			leader[i], i = leader[leader[i]], leader[i]
		}
		return i
	}
	for i, p := range pieces {
		for _, l := range p.Needs {
			// Once they are joined, the first stands for the rest.
			for at := first[l]; at != 0; offers[at].next, at = 0, offers[at].next {
				a, b := find(i), find(int(offers[at].piece))
				leader[max(a, b)] = min(a, b)
			}
		}
	}
	sets := make([][]int, len(pieces))
	for i := range pieces {
		sets[find(i)] = append(sets[find(i)], i)
	}
	return slices.DeleteFunc(sets, func(set []int) bool { return set == nil })
}
