"""The rule catalog: our rules, those of axe-core, their guidance, and the WCAG criteria."""
