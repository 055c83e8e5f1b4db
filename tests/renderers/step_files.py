"""A STEP file of a cylinder along z, written out entity by entity."""

UNITS = {
    "mm": "#90=(LENGTH_UNIT() NAMED_UNIT(*) SI_UNIT(.MILLI.,.METRE.));",
    "m": "#90=(LENGTH_UNIT() NAMED_UNIT(*) SI_UNIT($,.METRE.));",
    "inch": """#94=(LENGTH_UNIT() NAMED_UNIT(*) SI_UNIT(.CENTI.,.METRE.));
#95=LENGTH_MEASURE_WITH_UNIT(LENGTH_MEASURE(2.54),#94);
#96=DIMENSIONAL_EXPONENTS(1.,0.,0.,0.,0.,0.,0.);
#90 = ( CONVERSION_BASED_UNIT ( 'INCH', #95 ) LENGTH_UNIT ( ) NAMED_UNIT ( #96 ) );""",
}


def cylinder(unit):
    """Its radius is 5 about x = 20, y = 0, and it reaches from z = 0 to 30."""
    return f"""ISO-10303-21;
HEADER;
FILE_DESCRIPTION((''),'2;1');
FILE_NAME('pin','',(''),(''),'','','');
FILE_SCHEMA(('AUTOMOTIVE_DESIGN'));
ENDSEC;
DATA;
#1=APPLICATION_CONTEXT('');
#2=PRODUCT_CONTEXT('',#1,'mechanical');
#3=PRODUCT('pin','pin','',(#2));
#4=PRODUCT_DEFINITION_FORMATION('','',#3);
#5=PRODUCT_DEFINITION_CONTEXT('part definition',#1,'design');
#6=PRODUCT_DEFINITION('','',#4,#5);
#7=PRODUCT_DEFINITION_SHAPE('','',#6);
#8=SHAPE_DEFINITION_REPRESENTATION(#7,#9);
#9=ADVANCED_BREP_SHAPE_REPRESENTATION('',(#10),#93);
#10=MANIFOLD_SOLID_BREP('',#11);
#11=CLOSED_SHELL('',(#60,#61,#62));
#12=DIRECTION('',(0.,0.,1.));
#13=DIRECTION('',(1.,0.,0.));
#14=CYLINDRICAL_SURFACE('',#21,5.);
{_end(2, 0, "F", "T")}
{_end(4, 30, "T", "F")}
#60=ADVANCED_FACE('',(#29),#26,.F.);
#61=ADVANCED_FACE('',(#49),#46,.T.);
#62=ADVANCED_FACE('',(#32,#52),#14,.T.);
{UNITS[unit]}
#91=(NAMED_UNIT(*) PLANE_ANGLE_UNIT() SI_UNIT($,.RADIAN.));
#92=(NAMED_UNIT(*) SI_UNIT($,.STERADIAN.) SOLID_ANGLE_UNIT());
#93=(GEOMETRIC_REPRESENTATION_CONTEXT(3) GLOBAL_UNIT_ASSIGNED_CONTEXT((#91,#90,#92)) REPRESENTATION_CONTEXT('',''));
ENDSEC;
END-ISO-10303-21;
"""


def _end(n, z, on_lid, on_wall):
    return f"""#{n}0=CARTESIAN_POINT('',(20.,0.,{z}.));
#{n}1=AXIS2_PLACEMENT_3D('',#{n}0,#12,#13);
#{n}2=CIRCLE('',#{n}1,5.);
#{n}3=CARTESIAN_POINT('',(25.,0.,{z}.));
#{n}4=VERTEX_POINT('',#{n}3);
#{n}5=EDGE_CURVE('',#{n}4,#{n}4,#{n}2,.T.);
#{n}6=PLANE('',#{n}1);
#{n}7=ORIENTED_EDGE('',*,*,#{n}5,.{on_lid}.);
#{n}8=EDGE_LOOP('',(#{n}7));
#{n}9=FACE_BOUND('',#{n}8,.T.);
#{n + 1}0=ORIENTED_EDGE('',*,*,#{n}5,.{on_wall}.);
#{n + 1}1=EDGE_LOOP('',(#{n + 1}0));
#{n + 1}2=FACE_BOUND('',#{n + 1}1,.T.);"""
